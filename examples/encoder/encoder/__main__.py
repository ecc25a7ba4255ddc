"""Checks the encoder against NumPy, through every schedule.

python -m encoder                   a small model with random weights
python -m encoder SENTENCE ...      all-MiniLM-L6-v2, from the Hugging Face Hub
"""

import sys

import numpy as np

from encoder import Encoder, reference

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class Pinned(Encoder):
    """Runs one schedule wherever it is legal, and notes which others are."""

    def __init__(self, weights, heads):
        super().__init__(weights, heads)
        self.schedule, self.seen = "plain", {}

    def launch(self, launcher, *arguments):
        legal = launcher.schedules(*arguments)
        self.seen.update(dict.fromkeys(legal))
        launcher.using(self.schedule if self.schedule in legal else "plain")(*arguments)


def pretrained(sentences):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    texts = tokenizer.encode_batch(sentences)  # Padded, or cut, to 128 tokens.
    lengths = [sum(text.attention_mask) for text in texts]
    ids = np.array([text.ids[: max(lengths)] for text in texts])
    return load_file(hf_hub_download(MODEL, "model.safetensors")), 12, ids, lengths


def made_up():
    ids = np.random.default_rng(0).integers(0, 50, (3, 11))
    return reference.random_weights(layers=1, width=20, words=50, places=16), 2, ids, [11, 1, 7]


sentences = sys.argv[1:] if __name__ == "__main__" else []
weights, heads, ids, lengths = pretrained(sentences) if sentences else made_up()
expected = reference.embeddings(weights, heads, ids, lengths)
found = Encoder(weights, heads)(ids, lengths).numpy()
np.testing.assert_allclose(found, expected, atol=2e-5)
for sentence, similarity in zip(sentences, found @ found[0], strict=False):
    print(f"{similarity:6.3f}  {sentence}")

(pinned := Pinned(weights, heads))(ids, lengths)
for name in list(pinned.seen):
    pinned.schedule = name
    np.testing.assert_allclose(pinned(ids, lengths).numpy(), expected, atol=2e-5, err_msg=name)
print(f"{len(ids)} embeddings agree with NumPy, in the schedules {', '.join(pinned.seen)}")
