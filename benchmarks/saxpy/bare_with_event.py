import bare


def prepare(x, y):
    return bare.prepare(x, y, polls_event=True)
