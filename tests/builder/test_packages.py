from spvbuild.builder import packages


def test_setuptools_is_asked_again_only_when_its_answer_may_differ(project, monkeypatch):
    asked, ask = [], packages._ask
    monkeypatch.setattr(packages, "_ask", lambda root: asked.append(root) or ask(root))

    def found(files):
        return sorted(packages.find_packages(project.write(files).root)), len(asked)

    assert found({"demo/__init__.py": ""}) == (["demo"], 1)
    assert found({"demo/k.comp": "", "build/spvbuild/demo/k.spv": ""}) == (["demo"], 1)
    assert found({"demo/more/__init__.py": ""}) == (["demo", "demo.more"], 2)
    project.configure('[tool.setuptools]\npackages = ["demo.more"]')
    assert found({}) == (["demo.more"], 3)
    assert found({"setup.py": "import setuptools; setuptools.setup()"})[1] == 4
    assert found({})[1] == 5
