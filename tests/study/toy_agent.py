"""toy_agent.py LABEL MODEL PROMPT: asks the model once, and runs its reply in a shell."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

label, model, prompt = sys.argv[1:]
messages = [{"role": "system", "content": label}, {"role": "user", "content": prompt}]
request = urllib.request.Request(
    f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
    json.dumps({"model": model, "messages": messages}).encode(),
    {"content-type": "application/json"},
)
try:
    with urllib.request.urlopen(request) as response:
        command = json.load(response)["choices"][0]["message"]["content"]
except urllib.error.HTTPError as error:
    sys.exit(f"the model said {error.code}")
sys.exit(subprocess.call(command, shell=True))
