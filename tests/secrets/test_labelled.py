"""A generated value near a telling name is masked, in any syntax. `@@` stands for the value."""

import json
import random
import string

import pytest

from proxy.store.recording.masking import Masking, as_if_exported, mask_text
from tests.analysis.toy_agent import laboratory
from tests.harness import Proxy
from tests.secrets.planting import ALNUM, letters

LABELLED = [
    # Python
    'os.environ["X_API_KEY"] = "@@"',
    "os.environ.setdefault('STRIPE_KEY', '@@')",
    'key = os.getenv("API_KEY", "@@")',
    'os.environ.get("TOKEN") or "@@"',
    'API_KEY: str = "@@"',
    'api_key: Final[Optional[str]] = "@@"',
    'client_secret: SecretStr = SecretStr("@@")',
    'token: str = Field(default="@@")',
    'SECRET_KEY = b"@@"',
    'API_KEY = (\n    "@@"\n)',
    'requests.get(url, auth=("@@", ""))',
    'def get_token():\n    return "@@"',
    'run(["tool", "--token", "@@"])',
    'headers["Authorization"] = f"Token @@"',
    'smtp.login("bot@host.invalid", "@@")',
    'HTTPBasicAuth("admin", "@@")',
    # Other languages
    "ALTER USER app IDENTIFIED BY '@@';",
    "const apiKey: string = '@@';",
    'const token = process.env.TOKEN ?? "@@";',
    "const secret = process.env.JWT_SECRET || `@@`;",
    "localStorage.setItem('authToken', '@@')",
    'const apiKey string = "@@"',
    'req.Header.Set("X-Api-Key", "@@")',
    'const API_KEY: &\'static str = "@@";',
    'private static final String ACCESS_TOKEN = "@@";',
    'builder.setApiKey("@@")',
    'Dim apiKey As String = "@@"',
    'static const char api_key[] = "@@";',
    '#define WIFI_PASS   "@@"',
    "define('AUTH_KEY',         '@@');",
    "'client_secret' => '@@',",
    "ENV['MAILGUN_KEY'] ||= '@@'",
    'api_key <- "@@"',
    '{:api-key "@@"',
    "CREATE USER app WITH PASSWORD '@@';",
    # Shells and commands
    'export GITEA_PAT="@@"',
    "$env:OPENAI_KEY = '@@'",
    "set -gx API_TOKEN @@",
    "tool login --api-key \\\n    @@",
    "tool --key @@",
    "curl -H 'PRIVATE-TOKEN: @@'",
    "https://host/v1?page=2&apikey=@@&format=json",
    "aws configure set aws_session_token @@",
    "machine host login me password @@",
    "//registry.invalid/:_authToken=@@",
    "docker login -u me -p @@ registry.invalid",
    'gh secret set DEPLOY_TOKEN --body "@@"',
    "curl -u admin:@@ localhost",
    "mysql -u root -p@@ shop",
    "https://host/file?sv=2&sig=@@",
    "Cookie: sessionid=@@; theme=dark",
    # Settings
    "DBPASS=@@",
    "DB_PW=@@",
    "pass: @@",
    "requirepass @@",
    "old_key = @@",
    "cache_password: @@",
    "s3_secret = @@",
    "project_token: @@",
    '{"ParameterKey": "DbPassword", "ParameterValue": "@@"',
    "<name>s3.secret.key</name>\n  <value>@@</value>",
    "API_KEY                       = @@",
    "api_key\t\t=\t@@",
    "SECRET_KEY_BASE=@@",
    "API_KEY_PROD=@@",
    "apiKey2: @@",
    "ENV API_KEY @@",
    "API_KEY ?= @@",
    "- name: DB_PASSWORD\n              value: @@",
    '- name: SERVICE_TOKEN\r\n  value: "@@"',
    '{"name": "API_KEY", "value": "@@"}',
    '"args": [\n        "--api-key",\n        "@@"\n]',
    "api_key: >-\n  @@",
    'variable "api_token" {\n  type    = string\n  default = "@@"\n}',
    '<add key="ApiKey" value="@@" />',
    "<password>@@</password>",
    "<key>API_KEY</key>\n\t<string>@@</string>",
    '"auth": "@@"',
    "Server=db;Uid=me;Password=@@;",
    "spring.datasource.password=@@",
    "    12\tapi_key = @@",
    # Prose
    "My API key is @@.",
    "The token for staging is: @@",
    "**API key:** `@@`",
    "| Access token | @@ |",
    "Your token is:\n\n```\n@@\n```",
    # The name comes after the value
    'client = Client("@@")  # API key',
    '"@@",  # API key',
    '    "@@"  // my OpenAI API key',
    "KEY1 = 'x'\nvalue = '@@' # staging token",
    "MAPS=@@ # Google Maps API key",
    'connect(host, "@@"); /* password */',
    "weather: @@  # API key for the forecast",
    "  '@@', -- access token",
    'init("app", "@@") // client secret',
    'x = "@@"  # api_key',
    "- value: @@\n  name: API_KEY",
    '  - value: "@@"\r\n    name: DB_PASSWORD',
    '{"value": "@@", "name": "SERVICE_TOKEN"}',
    '{\n  "Value": "@@",\n  "Key": "stripe_secret"\n}',
    '<add value="@@" key="ApiKey" />',
    '{"ParameterValue": "@@", "ParameterKey": "AdminPassword"}',
    "    7\t- value: @@\n    8\t  name: API_KEY",
    '<input value="@@" name="csrf_token">',
    # Tables
    "service,api_key\nmaps,@@\nmail,@@",
    "api_key,owner\n@@,ann\n@@,bob\n",
    "User name,Password,Console link\r\nann,@@,none\r\n",
    '"user","token","note"\n"ann","@@","old"\n"Lee, Bo","@@","new, unused"',
    "name;secret;env\nann;@@;prod",
    "name\ttoken\nann\t@@\nbob\t@@",
    "Access key ID,Secret access key\nfirst,@@",
    "     1\tservice,api_key\n     2\tmaps,@@\n     3\tmail,@@",
    "1\tapi_key,owner\n2\t@@,ann\n3\t@@,bob\n4",
    "id,token,secret\n1,@@,@@\n2,,@@",
    "| Service | API key |\n|---|---|\n| Maps | @@ |\n| Mail | `@@` |",
    "| Token | Owner |\n| :-- | --: |\n| @@ | ann |",
    "Env | Password\n--- | ---\nprod | @@",
    "| **Name** | **Secret** |\n|-|-|\n| a | @@ |",
    " id | api_key | owner\n----+---------+------\n  1 | @@ | ann\n  2 | @@ | bob\n(2 rows)",
    "+----+-------+\n| id | token |\n+----+-------+\n|  1 | @@ |\n+----+-------+",
    # Maps
    "api_keys:\n  maps: @@\n  mail: @@",
    "secrets:\n  # rotated monthly\n  db: '@@'\n\n  queue: \"@@\"",
    "app:\n  tokens:\n    github: @@\n    slack: @@\n  name: shop",
    "credentials:\n  prod:\n    eu: @@\n    us: @@",
    "api_key:\r\n  prod: @@\r\n  dev: @@\r\n",
    "passwords:\n  - ann: @@\n  - bob: @@",
    "     1\tapi_keys:\n     2\t  maps: @@\n     3\t  mail: @@",
    "+api_keys:\n+  maps: @@\n+  mail: @@",
    '"api_keys": {"maps": "@@", "mail": "@@"}',
    'API_KEYS = {\n    "maps": "@@",\n    "mail": "@@",\n}',
    '[api_keys]\nmaps = "@@"\nmail = "@@"',
    "[tokens]\nmaps=@@\nmail=@@",
]

INNOCENT = [
    "cache_key = '@@'",
    '"prompt_cache_key": "@@"',
    "Idempotency-Key: @@",
    '"nextPageToken": "@@"',
    "public_key = '@@'",
    "token_id = '@@'",
    "API_KEY_ID=@@",
    "password_hash: @@",
    "secretName: tls-@@",
    "key fingerprint: @@",
    "gpg: using RSA key @@",
    "keyboard = '@@'; monkey = '@@'; author: @@; tokenizer = '@@'; bypass = '@@'",
    "--- PASS: @@",
    "PWD=/tmp/@@",
    "path = '@@'; patch: @@",
    "token_url = https://host/@@",
    "key: /etc/ssl/@@.pem",
    "/tmp/token-@@",
    '{"name": "get_token", "id": "toolu_@@"}',
    '{"thinking": "I need the token", "signature": "@@"}',
    '[{"text": "my token"}, "@@"]',
    "- name: API_KEY\n  valueFrom:\n    secretKeyRef:\n      name: @@",
    "0a1b2c3 Rotate the API key\n@@ Fix the build",
    "Fix the expired token (@@)",
    "The token was added in @@",
    "I have the token. @@ is the commit.",
    "Invalid token, request_id=@@",
    "token = oauth2ClientCredentialsProvider",
    "secret: Base64EncodedString",
    "from keys import (\n    AccessToken,\n    X25519PrivateKeyURLLoader,\n)",
    "token = [masked:api-key]: @@",
    "API_KEY=your-api-key-goes-here",
    "token = settings.GITHUB_APP_INSTALLATION_TOKEN",
    'TOKEN = "X-Amz-Security-Token"',
    '<li key="0b6f1c52-7a1e-4d3b-9c55-2f8e6a7d4b10">',
    '"token_expires": "2031-01-01T10:00:00Z"',
    '"tokens": 1234567890123456789',
    "uses: actions/create-github-app-token@9fceb02d0ae598e95dc970b74767f19372d61af8",
    "example.invalid/go/auth v0.7.2 h1:@@",
    "KeyError: '@@'",
    '"pwd": "/home/me/@@"',
    "git log -p @@",
    "docker run -u 1000:1000 @@",
    "login(password=password1)",
    'password = "${DB2_PASSWORD}"',
    'PASSWORD_RULE = "^[a-zA-Z0-9!@#$%^&*]+$"',
    '"postgres://%s:%s@%s/db"',
    # Beside a comment, in a table or in a map
    'commit = "@@"  # fixes the token refresh',
    "rev: @@  # before the API key change",
    '"@@"  # sha256 of the key',
    '"@@",  # cache key',
    'x = "@@" # public key',
    '"@@"  # key id',
    '"@@" // token hash',
    "pick @@ # Fix token",
    'build = "@@"\n# API key',
    'checksum = "@@" # secret',
    '"@@"  # see the docs on how we rotate a token',
    'git checkout "@@"  # fix login bug',
    "- name: COMMIT\n  value: @@\n- name: API_KEY\n  valueFrom: x",
    "- value: @@\n  name: GIT_SHA",
    "- value: @@\n  name: API_KEY_ID",
    '{"id": "toolu_@@", "name": "get_token"}',
    '{"call_id":"call_@@","name":"login"}',
    '{"value": "@@", "key": "build"}',
    '{"value": "@@", "name": "cache_key"}',
    "@@ Rotate the API key",
    "@@  secrets.yaml",
    "@@ is the commit that broke the token",
    "commit,message\n@@,Rotate the token\n@@,Fix it",
    "id,api_key,commit\n@@,none,@@",
    "token_id,owner\n@@,ann",
    "user,password_hash\nann,@@",
    "cache_key,hits\n@@,3",
    "key,value\nbuild,@@",
    "request,tokens\n@@,120",
    "| Key | Value |\n|---|---|\n| commit | @@ |",
    "| File | Public key |\n|--|--|\n| a | @@ |",
    "name,token\nann,none\n\nbuild,@@",
    "| Token | Checksum |\n|--|--|\n| a | @@ |",
    "sha,subject,author\n0a1b2c3,Fix the token,ann\n0a1b2c4,Revert @@,bob",
    "api_keys:\n  maps: none\nbuild: @@",
    "app:\n  tokens:\n    a: none\n  build: @@",
    "  token:\n  build: @@",
    "credentials:\n  region: eu\n  client_id: @@",
    "cache_keys:\n  a: none\n  deps: @@",
    "secrets:\n  a: none\n  file: /run/@@.txt",
    '"js-tokens": {\n  "version": "4.0.0",\n  "integrity": "sha512-@@"\n}',
    "auth:\n  restart: always\n  image: shop/web:@@",
    "[tokens]\na = 1\n[build]\nlast = @@",
    '"tokens": {"in": 3}, "run": "@@"',
    "if token:\n    a = 1\n    last = '@@'",
    "for key in keys:\n    n = 1\n    expected = '@@'",
    "public_keys:\n  a: none\n  ann: @@",
    "login:\n  needs: build\n  uses: actions/checkout@9fceb02d0ae598e95dc970b74767f19372d61af8",
    'const A = "AccessToken";\nconst B = "@@";',
    '\t"TOKEN",\n\t"other",\n\t"@@",\n',
]


def values(seed):
    noise = random.Random(seed)
    hexadecimal = letters(noise, 32, "0123456789abcdef")
    return [
        hexadecimal,
        letters(noise, 40),
        "a1" + letters(noise, 41, ALNUM + "-_"),
        f"Zq8{letters(noise, 40, ALNUM + '+/')}=",
    ]


@pytest.mark.parametrize("form", LABELLED)
def test_a_labelled_value_goes_and_nothing_else(form):
    for value in values(form):
        text = form.replace("@@", value)
        masked = mask_text(text)
        assert masked in (form.replace("@@", "[masked:secret]"), form.replace("@@", "[masked:password]"))
        assert mask_text(masked) == masked
        assert json.loads(Masking().data(json.dumps({"content": text}).encode())) == {"content": masked}


@pytest.mark.parametrize("form", INNOCENT)
def test_a_look_alike_stays(form):
    for value in values(form)[:2]:
        text = form.replace("@@", value)
        assert mask_text(text) == text


@pytest.mark.parametrize(
    "value",
    ["0b6f1c52-7a1e-4d3b-9c55-2f8e6a7d4b10", "#xK9$mP2!vL8@nQ4*", "QzRtYwPaLkXmNbVcJhGfDsEu", "3f9a1c07e5b2486d"],
)
def test_other_kinds_of_generated_value(value):
    assert mask_text(f"SECRET = '{value}'") == "SECRET = '[masked:secret]'"


@pytest.mark.parametrize("form", ["SECRET_KEY=@@\n", "SECRET_KEY = '@@'", "secret: @@ # rotate"])
@pytest.mark.parametrize("value", ["xK9$mP2!vL8@nQ4*", "django-insecure-w#k)7u^ma$qpe_z!vh4(o=xr+c9tgb&nd"])
def test_a_value_with_signs_goes_whole_with_or_without_quotes(form, value):
    assert mask_text(form.replace("@@", value)) == form.replace("@@", "[masked:secret]")


@pytest.mark.parametrize("form", ["password=@@ host=db", '"password": "@@"', "db_password: @@", "curl -u me:@@ url"])
def test_a_password_that_a_person_chose_goes_if_it_has_a_digit(form):
    assert mask_text(form.replace("@@", "Summer2031!")) == form.replace("@@", "[masked:password]")


def test_each_value_of_a_list_goes_and_has_a_mark_of_its_own():
    one, two, *_ = values(1)
    text = f'API_KEYS = ["{one}", "{two}", "{one}"]'
    exported = Masking().data(text.encode()).decode()
    assert exported == 'API_KEYS = ["[masked:secret]", "[masked:secret-2]", "[masked:secret]"]'
    assert as_if_exported(exported) == as_if_exported(text)


@pytest.mark.parametrize("escape", ["", " 50%25"])
def test_a_request_equals_its_export_whatever_else_the_session_held(escape):
    """Or a masked recording would not replay. The export sees a text in JSON, and knows the session's other secrets."""
    value = values(3)[1]
    for form in [
        *LABELLED,
        *INNOCENT,
        '<item name="api_key" final="true">@@</item>',
        'name = "secret"\nchecksum = "@@"',
    ]:
        text = escape + " " + form.replace("@@", value)
        known = [value.encode()] if mask_text(text) != text else [b"another-secret-1"]
        exported = json.loads(Masking(also=known).data(json.dumps({"content": text}).encode()))["content"]
        assert as_if_exported(exported) == as_if_exported(text)


def test_a_text_can_be_searched_in_pieces_that_end_in_a_brace():
    noise = random.Random(2)
    for _ in range(3000):
        text = noise.choice(LABELLED).replace("@@", letters(noise, 30, string.hexdigits))
        at = noise.randrange(len(text))
        pieces = [text[:at] + "}", text[at:]]
        assert mask_text("".join(pieces)) == "".join(map(mask_text, pieces))


def test_three_keys_are_no_loop_in_an_export_and_it_still_replays(tmp_path):
    keys = [values(seed)[1] for seed in range(3)]
    task = f"Try these.\nAPI_KEY: str = '{keys[0]}'\nENV TOKEN {keys[1]}"

    def work(lab):
        agent = lab.agent("keys").user(task)
        for key in keys:
            agent.use("read_file", {"path": f"check --token {key}"}, "refused")
        agent.answer()

    with laboratory() as lab:
        work(lab)
        assert "A loop" not in lab.proxy.cli("export", "keys", "--format", "html").stdout
        assert "masked 3 secrets" in lab.proxy.cli("export", "keys", "-o", tmp_path / "keys.jsonl").stderr
        assert not any(key in (tmp_path / "keys.jsonl").read_text() for key in keys)
        with Proxy("--replay", tmp_path / "keys.jsonl", "--strict") as lab.proxy:
            work(lab)
            assert lab.report("keys")["findings"] == []
        assert lab.proxy.process.returncode == 0
