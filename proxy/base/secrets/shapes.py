"""What a secret looks like in plain text: by its own prefix, or by a fixed form round it. `labelled` finds the rest.

Rules for a pattern:
- Its group is the secret, or else the prefix and the match are. A secret holds no `"` or backslash, so JSON stays JSON.
- It never matches or looks across a `}`, so a text can be cut after any `}` and searched in pieces.
- What it reads before it can fail is bounded, so the time is linear.
"""

# The prefix, of three or four bytes, is not the end of a word, as `sk-` is in `task-`. A colour code is no word.
_WORD_3, _WORD_4 = (rf"(?:(?<![A-Za-z0-9].{{{n}}})|(?<=[0-9\[][mK].{{{n}}}))" for n in (3, 4))
_HAS_DIGIT = r"(?=[A-Za-z_-]{0,100}+[0-9])"
_HAS_CAPITAL = r"(?=[a-z0-9_-]{0,100}+[A-Z])"
_UNBROKEN = r"(?=[\w-]{0,40}?[A-Za-z0-9]{12})"
PEM_NAME = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"

_IS = r"""["']?[ ]{0,4}(?::-|:=|=>|[=:])[ ]{0,4}["']?"""
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PASSWORD = "password Password PASSWORD passwd PASSWD"
# A password that a person may have chosen. With a digit, it is unlikely to be code.
_CHOSEN = r"(?=[A-Za-z_@#%^*+/!$-]{0,40}[0-9])((?!\$)[\w@#%^*+/!$-]{8,200}+=*)(?!\.\w)"
_CHOSEN_IN_QUOTES = r"""(?<=["'])(?![$\[{<])(?=[^\s"'}]{0,40}[0-9])([^\s"'\\}]{8,200}+)(?=["'])"""
# What only looks like a URL's password: a mark, a gap in a format string, and a port at the end of a URL.
_NO_PLACEHOLDER = r"(?!\[(?:masked|removed)|%[sv]@|[0-9]{1,5}[,;|)\]])"

# For each kind: prefixes, and the pattern that follows them.
SHAPES: dict[str, list[tuple[str, str]]] = {
    "api-key": [
        ("sk-", rf"{_WORD_3}(?<![a-z]-sk-)(?:{_HAS_DIGIT}|(?=ant-|proj-|[A-Za-z]{{32}}))[\w-]{{20,}}"),
        ("sk-", rf"{_WORD_3}{_HAS_DIGIT}{_UNBROKEN}[\w-]{{20,}}"),
        ("sk-", rf"(?:ant|proj|svcacct|admin|or)-{_HAS_DIGIT}{_HAS_CAPITAL}[\w-]{{30,}}"),
        ("csk-", rf"{_WORD_4}\w{{30,}}"),
        ("fw_", rf"{_WORD_3}{_HAS_DIGIT}[A-Za-z0-9]{{22,}}"),
        ("gsk_ lsv2_pt_ lsv2_sk_", r"\w{30,}"),
        ("xai- hf_ pplx- r8_ tvly- tvly-dev- tvly-prod-", r"[A-Za-z0-9]{30,}"),
        ("nvapi- tgp_v1_", r"[\w-]{40,}"),
    ],
    "google-key": [
        ("AIza", r"[\w-]{30,}"),
        ("ya29.", r"[\w.-]{30,}"),
        ("GOCSPX-", r"[\w-]{20,}"),
        ("1//0", r"[\w-]{40,}"),
    ],
    "aws-key": [("AKIA ASIA", r"[A-Z0-9]{16}(?![A-Z0-9])"), ("ABSK", r"[A-Za-z0-9+/]{100,}=*")],
    "github-token": [("ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{30,}"), ("github_pat_", r"\w{30,}")],
    "gitlab-token": [("glpat- gldt- glrt- glptt-", r"[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?")],
    "slack-token": [("xox", r"[abeprs]-[\w-]{10,}"), ("xapp-", r"[0-9]-[\w-]{20,}")],
    "stripe-key": [("sk_ rk_", rf"{_WORD_3}(?:live|test)_\w{{16,}}"), ("whsec_", r"[A-Za-z0-9+/]{30,}")],
    "package-token": [("npm_", r"[A-Za-z0-9]{36,}"), ("pypi-AgE dckr_pat_", r"[\w-]{25,}")],
    "service-token": [
        ("dop_v1_ doo_v1_ dor_v1_ dapi sbp_ shpat_ shpss_", r"[a-f0-9]{32,}"),  # DigitalOcean, Databricks, and so on
        ("lin_api_ ntn_", r"[A-Za-z0-9]{40,}"),  # Linear and Notion
        ("hvs. hvb. ATATT3", r"[\w=-]{60,}"),  # Vault and Atlassian
        ("SG.", r"[\w-]{22}\.[\w-]{43}"),  # SendGrid
    ],
    "jwt": [("eyJ", r"[\w-]{8,600}+\.eyJ[\w-]{8,}+\.[\w-]{8,}")],
    "private-key": [
        ("-----BEGIN", rf" {PEM_NAME}[\sA-Za-z0-9+/=]{{40,20000}}+-----END {PEM_NAME}"),
        ("AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
        ("LS0tLS1CRUdJTiB", r"(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/]{60,}=*"),  # PEM in base64
    ],
    "password": [
        (
            "://",
            rf"""[^\s/:@"'\\}}]{{0,128}}+(?<!\[masked):{_NO_PLACEHOLDER}([^\s/?#"'\\<>}}]{{1,512}})(?=@[\w.\[-])""",
        ),
        ("://", rf"{_HAS_DIGIT}([\w-]{{20,512}}+)(?::[\w-]{{0,128}})?@"),  # a token in the place of the user
        ("-u --user", rf"""(?:(?<=\s-u)|(?<=--user))[ =]["']?[\w.@+-]{{1,64}}+:{_CHOSEN}"""),
        ("mysql", rf"""[^\n}}]{{0,120}}? -p["']?{_CHOSEN}"""),
        (_PASSWORD, _IS + _CHOSEN_IN_QUOTES),
        (_PASSWORD, rf"(?:=|: )(?![\w.]{{0,40}}assword|/){_CHOSEN}(?![(\[,)])"),
        ("PASSWORD=", r"""["']?(?=[A-Za-z_.@#%^*+!-]{0,40}[0-9])([\w.@#%^*+!-]{8,200}+)(?![(\[])"""),
    ],
    "aws-secret": [("aws_secret_access_key AWS_SECRET_ACCESS_KEY", _IS + r"([A-Za-z0-9+/]{40,})")],
    "secret": [
        ("uthorization", _IS + r"Basic ([A-Za-z0-9+/]{8,}=*)"),
        ("hooks.slack.com/services/", r"([A-Za-z0-9/]{40,})"),
    ],
    "account": [("account_id account-id account_uuid", f"{_IS}({_UUID})"), ("_account_", f"({_UUID})")],
}
