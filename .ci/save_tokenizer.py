"""save_tokenizer.py FOLDER: download SmolLM2's tokenizer with its chat template, for tests that have no network."""

import sys

from transformers import AutoTokenizer

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"

if __name__ == "__main__":
    AutoTokenizer.from_pretrained(REPOSITORY, revision=REVISION).save_pretrained(sys.argv[1])
