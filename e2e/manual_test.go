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
	"mcplimit/store/valkey/valkeytest"
)

var (
	manualBlock = regexp.MustCompile("(?s)```(yaml|sh|text)\n(.*?)```")
	// A block of YAML that is to be saved names its file in its first line.
	savedAs = regexp.MustCompile(`^# (?:Test: )?(\S+\.yaml)\n`)
	// Readers paste a block whole, so a command that follows a daemon's start in one block finds nothing listening.
	usesWhatItStarts = regexp.MustCompile(`(?m)&\n.*[^&\n]$`)
)

// pauses stand for the moments that a reader takes between two commands. Each
// pair is a text of the manual, and the same with a wait for what must have happened by then.
var pauses = []string{
	"mcplimit demo server &", "mcplimit demo server --listen 127.0.0.1:3000 &\nawait listens 3000",
	"mcplimit serve --policy policy.yaml &", "mcplimit serve --policy policy.yaml --listen 127.0.0.1:9002 &\nawait listens 9002",
	"3000/mcp &", "3000/mcp &\nawait listens 8080",
	"filter.log &", "filter.log &\nawait listens 8080",
	"--port 6379 &", "--port 6379 &\nawait listens 6379",
	"127.0.0.1:6379 &", "127.0.0.1:6379 --listen 127.0.0.1:9002 &\nawait listens 9002",
	"127.0.0.1:9013 &", "127.0.0.1:9013 &\nawait listens 9012",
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
	for _, page := range []string{"authoring", "limit-a-server", "envoy", "deploy", "operations"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			followPage(t, openingOf(t, page))
		})
	}
	t.Run("guide", func(t *testing.T) { // The guide is one example from its beginning to its end.
		t.Parallel()
		followPage(t, readFile(t, "../docs/guide.md"))
	})
	t.Run("stores", func(t *testing.T) {
		t.Parallel()
		const patient = "```sh\nexport MCPLIMIT_STORE_TIMEOUT=30s\n```" // A busy machine must not look like an outage.
		followPage(t, patient+policyOf(t, "operations")+openingOf(t, "stores"))
	})
	t.Run("monitoring", func(t *testing.T) {
		t.Parallel()
		followPage(t, openingOf(t, "operations")+openingOf(t, "monitoring"))
	})
	t.Run("install", func(t *testing.T) {
		t.Parallel()
		clone, err := filepath.Abs("..")
		must(t, err)
		commands := manualBlock.FindStringSubmatch(readFile(t, "../docs/install.md"))[2]
		runAsAReader(t, t.TempDir(), "export GOBIN=$PWD PATH=$PWD:$PATH\ncd '"+clone+"'\n"+commands+`"${PATH##*:}/envoy" --version`)
	})
}

func TestTheModulesPageOpensWithAnExampleThatWorks(t *testing.T) {
	t.Parallel()
	if !inModule {
		t.Skip("it is about the module")
	}
	built, err := library()
	must(t, err)
	page := strings.NewReplacer(
		"make module", "mkdir bin && ln -s '"+built+"' bin/libmcplimit.so",
		"--listen :8080", "--listen 127.0.0.1:8080",
		"--module bin/libmcplimit.so", "--module bin/libmcplimit.so &\n```\n```sh\nawait listens 8080\nmcplimit usage address=127.0.0.1",
	).Replace(openingOf(t, "module"))
	followPage(t, policyOf(t, "envoy")+page)
}

// openingOf returns a page of the manual up to its first section.
func openingOf(t *testing.T, page string) string {
	opening, _, _ := strings.Cut(readFile(t, "../docs/"+page+".md"), "\n## ")
	return opening
}

// policyOf returns a page's first block, which is its policy.
func policyOf(t *testing.T, page string) string { return manualBlock.FindString(openingOf(t, page)) }

// followPage saves a page's files and runs its commands, and wants every line that it shows as their output.
func followPage(t *testing.T, page string) {
	dir, script, shown := t.TempDir(), "", ""
	for _, block := range manualBlock.FindAllStringSubmatch(page, -1) {
		switch kind, body := block[1], block[2]; kind {
		case "sh":
			if usesWhatItStarts.MatchString(body) {
				t.Errorf("this block fails when it is pasted, so end it after the last &:\n%s", body)
			}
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
	for _, usual := range []string{"3000", "6379", "8080", "9002", "9003", "9012", "9013"} {
		free, err := launch.FreePort()
		must(t, err)
		ports = append(ports, ":"+usual, ":"+free, "listens "+usual, "listens "+free, "--port "+usual, "--port "+free)
	}
	programs := t.TempDir()
	must(t, os.Symlink(binary, filepath.Join(programs, "mcplimit")))
	must(t, os.Symlink(envoyBinary, filepath.Join(programs, "envoy")))
	must(t, os.Symlink(valkeytest.Tool(t, valkeytest.Valkey), filepath.Join(programs, valkeytest.Valkey)))
	shell := exec.CommandContext(t.Context(), "bash", "-c", readersShell+strings.NewReplacer(ports...).Replace(script))
	shell.Dir, shell.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	shell.Env = append(os.Environ(), "PATH="+programs+":"+os.Getenv("PATH"), "XDG_STATE_HOME="+dir, quickExit)
	var printed, logged strings.Builder // They are kept apart, or a daemon's log could break into a command's output.
	shell.Stdout, shell.Stderr = &printed, &logged
	if err := shell.Run(); err != nil {
		t.Fatalf("%v:\n%s%s", err, &printed, &logged)
	}
	return printed.String() + logged.String()
}
