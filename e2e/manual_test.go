package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"mcplimit/e2e/launch"
)

var (
	manualBlock = regexp.MustCompile("(?s)```(yaml|sh|text)\n(.*?)```")
	// A block of YAML that is to be saved names its file in its first line.
	savedAs = regexp.MustCompile(`^# (?:Test: )?(\S+\.yaml)\n`)
)

// pauses stand for the moments that a reader takes between two commands. Each
// pair is a text of the manual, and the same with a wait for what must have happened by then.
var pauses = []string{
	"mcplimit demo server &", "mcplimit demo server --listen 127.0.0.1:3000 &\nawait listens 3000",
	"mcplimit serve --policy policy.yaml &", "mcplimit serve --policy policy.yaml --listen 127.0.0.1:9002 &\nawait listens 9002",
	"3000/mcp &", "3000/mcp &\nawait listens 8080",
	"filter.log &", "filter.log &\nawait listens 8080",
	"mcplimit replay captures --policy policy.yaml", "await captured 82\nmcplimit replay captures --policy policy.yaml",
	"mcplimit test tests\n", "mcplimit test tests\n[ ! -f filter.log ] || await reloaded\n",
}

const readersShell = `set -e
await() { for _ in $(seq 600); do "$@" && return; sleep 0.1; done; echo "gave up waiting for $*"; exit 1; }
listens() { (exec 3<>/dev/tcp/127.0.0.1/$1) 2>/dev/null; }
captured() { [ "$(cat captures/* 2>/dev/null | wc -l)" -ge "$1" ]; }
reloaded() { [ "$(grep -c "policies loaded" filter.log)" -ge 2 ]; }
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
`

func TestTheTaskPagesOpenWithExamplesThatWork(t *testing.T) {
	t.Parallel()
	onlyExtProc(t)
	for _, page := range []string{"guide", "authoring", "limit-a-server", "envoy", "deploy", "operations"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text := readFile(t, "../docs/"+page+".md")
			if page != "guide" { // The guide is one example from its beginning to its end.
				text, _, _ = strings.Cut(text, "\n## ")
			}
			followPage(t, text)
		})
	}
}

// followPage saves a page's files and runs its commands, and wants every line that it shows as their output.
func followPage(t *testing.T, page string) {
	dir, script, shown := t.TempDir(), "", ""
	for _, block := range manualBlock.FindAllStringSubmatch(page, -1) {
		switch kind, body := block[1], block[2]; kind {
		case "sh":
			script += body
		case "text":
			shown += body
		default:
			path := filepath.Join(dir, savedAs.FindStringSubmatch(body)[1])
			must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			must(t, writeFile(path, body))
		}
	}
	if script == "" {
		t.Fatal("the page opens with no commands")
	}
	output := runAsAReader(t, dir, strings.NewReplacer(pauses...).Replace(script))
	anything := strings.NewReplacer("…", ".*", " ", " *")
	for line := range strings.Lines(shown) {
		words := strings.Join(strings.Fields(line), " ")
		if !regexp.MustCompile(anything.Replace(regexp.QuoteMeta(words))).MatchString(output) {
			t.Errorf("the page shows %q, but the output is:\n%s", words, output)
		}
	}
}

// runAsAReader runs commands in a shell, with free ports in place of the manual's.
func runAsAReader(t *testing.T, dir, script string) (output string) {
	script = "export MCPLIMIT_ADMIN=127.0.0.1:9003\n" + script
	var ports []string
	for _, usual := range []string{"3000", "8080", "9002", "9003"} {
		free, err := launch.FreePort()
		must(t, err)
		ports = append(ports, ":"+usual, ":"+free, "listens "+usual, "listens "+free)
	}
	programs := t.TempDir()
	must(t, os.Symlink(binary, filepath.Join(programs, "mcplimit")))
	must(t, os.Symlink(envoyBinary, filepath.Join(programs, "envoy")))
	shell := exec.CommandContext(t.Context(), "bash", "-c", readersShell+strings.NewReplacer(ports...).Replace(script))
	shell.Dir, shell.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	shell.Env = append(os.Environ(), "PATH="+programs+":"+os.Getenv("PATH"), "XDG_STATE_HOME="+dir, quickExit)
	printed, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, printed)
	}
	return string(printed)
}
