"""How the exercises of each of Exercism's tracks are tested."""

from dataclasses import dataclass

# The exercise's folder comes last on the path, so that no file in it can stand in for unittest.
_UNITTEST = "import sys, unittest; sys.path.append('.'); unittest.main(None)"


@dataclass(frozen=True, slots=True, kw_only=True)
class Language:
    name: str
    command: str  # for bash, whose arguments are the names of the test files without their endings
    success: str  # a pattern in the output of tests that ran to their end: a solution could just exit with 0
    sources: str = ""  # a pattern of the new files that may be part of a solution
    skip_mark: str = ""  # a pattern that switches a test off until its author's harness takes it out
    needs_network: bool = False


BY_SUFFIX = {
    ".py": Language(
        name="python",
        command=f'python3 -I -c "{_UNITTEST}" "$@"',
        success=r"^Ran [1-9]\d* tests? in .*\n\nOK$",
        sources="*.py",
    ),
    ".go": Language(name="go", command="go test -v ./...", success=r"^PASS$", sources="*.go"),
    ".rs": Language(
        name="rust",
        command='cargo test $(printf -- "--test %s " "$@") -- --include-ignored',
        success=r"^test result: ok\. [1-9]",
        sources="src/**/*.rs",
    ),
    ".cpp": Language(
        name="cpp",
        command="cmake -B build -DEXERCISM_RUN_ALL_TESTS=1 && cmake --build build",
        success=r"^All tests passed \([1-9]",
        sources="*.h",
    ),
    ".js": Language(
        name="javascript",
        command="npm install --no-audit --no-fund && npx jest",
        success=r"^Tests: .*\b[1-9]\d* passed",
        skip_mark=r"\bx(?=(?:test|it|describe)\()",
        needs_network=True,
    ),
    ".java": Language(
        name="java",
        command="sh gradlew test --no-daemon --console plain",
        success=r" PASSED$",
        sources="src/main/java/**/*.java",
        skip_mark=r"@Disabled\b(?:\(.*\))?",
        needs_network=True,
    ),
}
