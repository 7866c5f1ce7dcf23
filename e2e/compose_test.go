package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/e2e/launch"
	"mcplimit/envoy"
)

// composeService is a service as `docker-compose config` prints it.
type composeService struct {
	Image       string
	Command     []string
	Environment map[string]string
	DependsOn   map[string]struct{} `json:"depends_on"`
	Expose      []string
	Ports       []struct {
		HostIP string `json:"host_ip"`
		Target json.Number
	}
	Volumes []struct{ Type, Source, Target string }
}

func composeServices(t *testing.T) map[string]composeService {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), filepath.Join(toolsDir, "bin", "docker-compose"), "--file", "../docker-compose.yml", "config", "--format", "json")
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), "MCPLIMIT_ADMIN_TOKEN=sesame"}, &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		t.Fatalf("docker-compose config: %v\n%s", err, &stderr)
	}
	var project struct{ Services map[string]composeService }
	must(t, json.Unmarshal(out, &project))
	return project.Services
}

// composition runs the services as processes. Each gets a loopback address in
// place of its name, and each port a number that nothing else listens on.
type composition struct {
	*rig
	services map[string]composeService
	hosts    map[string]string
	ports    map[string]string
	running  map[string]*launch.Process
}

func newComposition(t *testing.T) *composition {
	c := &composition{
		rig: &rig{T: t, client: plainClient}, services: composeServices(t),
		hosts: map[string]string{}, ports: map[string]string{}, running: map[string]*launch.Process{},
	}
	subnet := fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250)) //nolint:gosec // it only keeps two runs apart
	for name, service := range c.services {
		c.hosts[name] = fmt.Sprint(subnet, len(c.hosts)+1)
		for _, p := range service.Ports {
			service.Expose = append(service.Expose, p.Target.String())
		}
		for _, p := range service.Expose {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			must(t, err)
			t.Cleanup(func() { must(t, listener.Close()) })
			c.ports[p] = port(listener.Addr().String())
		}
	}
	return c
}

// Hosts stand before a port, or as Envoy's address.
var (
	composeHost = regexp.MustCompile(`([\w-]+)(:\d|", port_value)`)
	composePort = regexp.MustCompile(`\b\d{4}\b`)
)

// local rewrites the addresses in one of a service's arguments or files.
func (c *composition) local(service, text string) string {
	text = composeHost.ReplaceAllStringFunc(text, func(match string) string {
		m := composeHost.FindStringSubmatch(match)
		return cmp.Or(c.hosts[m[1]], m[1]) + m[2]
	})
	text = composePort.ReplaceAllStringFunc(text, func(p string) string { return cmp.Or(c.ports[p], p) })
	return strings.ReplaceAll(text, "0.0.0.0", c.hosts[service])
}

// commandOf returns a service's command, with its volumes in a new directory.
func (c *composition) commandOf(name string) *exec.Cmd {
	service, cmd := c.services[name], away(c.T, "")
	var moves []string
	for _, volume := range service.Volumes {
		moves = append(moves, volume.Target, cmd.Dir+volume.Target)
	}
	local := func(text string) string { return strings.NewReplacer(moves...).Replace(c.local(name, text)) }
	for _, volume := range service.Volumes {
		target := cmd.Dir + volume.Target
		must(c, os.MkdirAll(filepath.Dir(target), 0o700))
		if volume.Type == "volume" {
			must(c, os.Mkdir(target, 0o700))
		} else if text, err := os.ReadFile(volume.Source); err == nil {
			must(c, os.WriteFile(target, []byte(local(string(text))), 0o600)) //nolint:gosec // the path is the compose file's
		} else {
			must(c, os.CopyFS(target, os.DirFS(volume.Source)))
		}
	}
	cmd.Env = append(cmd.Env, "MCPLIMIT_STORE_TIMEOUT=20s") // a busy machine is no outage
	for variable, value := range service.Environment {
		cmd.Env = append(cmd.Env, variable+"="+value)
	}
	image, _, _ := strings.Cut(service.Image, ":")
	program := map[string]string{
		"": binary, "envoyproxy/envoy": envoyBinary,
		"valkey/valkey": toolsDir + "/bin/valkey-server", "prom/prometheus": toolsDir + "/bin/prometheus",
	}[image]
	cmd.Path, cmd.Args = program, []string{program}
	for _, arg := range service.Command {
		if arg != filepath.Base(program) {
			cmd.Args = append(cmd.Args, local(arg))
		}
	}
	return cmd
}

var composeReady = regexp.MustCompile(`"msg":"serving"|sample MCP server is at|starting main dispatch loop|Ready to accept connections|Server is ready to receive`)

// up starts services, after those that they depend on.
func (c *composition) up(names ...string) {
	for _, name := range names {
		if c.running[name] != nil {
			continue
		}
		for other := range c.services[name].DependsOn {
			c.up(other)
		}
		process, err := launch.Start(c.commandOf(name), c.TempDir(), composeReady)
		must(c, err)
		c.running[name] = process
		c.Cleanup(func() {
			if process.Stop(os.Kill); c.Failed() || strings.Contains(process.Output(), "DATA RACE") {
				c.Errorf("%s:\n%s", name, tail(process.Output()))
			}
		})
	}
}

// published returns the address of a service's published port.
func (c *composition) published(name string) string {
	return c.hosts[name] + ":" + c.ports[c.services[name].Ports[0].Target.String()]
}

func TestTheComposeFileRunsTheDemoOnTwoReplicas(t *testing.T) {
	t.Parallel()
	awayFromMidnight()
	c := newComposition(t)
	for name, service := range c.services {
		for _, p := range service.Ports {
			if p.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes %s beyond loopback", name, p.Target)
			}
		}
	}
	c.up("prometheus")
	for name := range c.services["agent"].DependsOn {
		c.up(name)
	}
	times(2, func() { // a second run meets the counts of the first
		if out, err := c.commandOf("agent").CombinedOutput(); err != nil || !strings.Contains(string(out), "Every limit held") {
			t.Fatalf("the agent: %v\n%s", err, out)
		}
	})

	prometheus := "http://" + c.published("prometheus") + "/api/v1/"
	query := url.QueryEscape(`count(sum by (instance) (mcplimit_requests_total{decision="allowed"}) > 0)`)
	c.eventually("Prometheus to show calls on both replicas", func() bool {
		return c.send("GET", prometheus+"query?query="+query, "").get("data.result.0.value.1").Str == "2"
	})
	c.send("GET", prometheus+"rules", "").is(200, "McplimitDown")
	c.send("GET", "http://"+c.published("mcplimit-2")+"/", "", fromElsewhere, "Authorization: Bearer sesame").is(200, "<title>")

	c.envoy = &envoy.Process{Addr: c.published("envoy")}
	times(3, func() { c.call("weather", `{}`, ann).ok() })
	c.running["mcplimit-1"].Stop(os.Interrupt)
	c.call("weather", `{}`, ann).refused("Rate limit")
}

func TestTheImagesContextHoldsAllThatTheBinaryNeeds(t *testing.T) {
	t.Parallel()
	admitted := strings.Fields(readFile(t, "../.dockerignore"))
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-json=ImportPath,Module", "../cmd/mcplimit")
	out, err := list.Output()
	must(t, err)
	for _, path := range gjson.GetBytes(out, `..#(Module.Main==true)#.ImportPath`).Array() {
		if top := strings.Split(path.Str, "/")[1]; !slices.Contains(admitted, "!"+top) {
			t.Errorf(".dockerignore leaves out %s", path.Str)
		}
	}
	if version := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(readFile(t, "../go.mod"))[1]; !strings.Contains(readFile(t, "../Dockerfile"), " golang:"+version+" ") {
		t.Errorf("the Dockerfile does not build with Go %s", version)
	}
}
