package e2e

import (
	"context"
	"html"
	"image/color"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mcplimit/internal/rawjson"
	"mcplimit/store/valkey/valkeytest"
)

// browse loads a URL in headless Chromium, and returns the document as it built it and the file of its screenshot.
// The browser can resolve no name but rebound.test, which stands for one that a stranger has pointed at loopback.
func (r *rig) browse(url string) (document, screenshot string) {
	r.Helper()
	dir := r.TempDir()
	screenshot = filepath.Join(dir, "page.png")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--no-proxy-server", "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + dir,
		"--window-size=1200,1400", "--screenshot=" + screenshot, "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(r.Context(), filepath.Join(toolsDir, "bin", "chromium"), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.Fatalf("Chromium, which make tools fetches: %v\n%s", err, tail(stderr.String()))
	}
	return string(out), screenshot
}

// visibleText returns the words of a document.
func visibleText(document string) string {
	bare := regexp.MustCompile(`(?s)<style>.*?</style>|<[^>]*>`).ReplaceAllString(document, " ")
	return html.UnescapeString(strings.Join(strings.Fields(bare), " "))
}

// colours counts the pixels of each colour in a PNG file.
func colours(t *testing.T, path string) map[color.Color]int {
	t.Helper()
	picture, err := png.Decode(strings.NewReader(readFile(t, path)))
	must(t, err)
	counts := map[color.Color]int{}
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			counts[color.RGBAModel.Convert(picture.At(x, y))]++
		}
	}
	return counts
}

func TestTheStatusPageInABrowser(t *testing.T) {
	const (
		markup = `<img src=x onerror="document.body.remove()"></table>{{.}}`
		secret = "sk-live-0123456789"
	)
	r := start(t, setup{flags: []string{"--admin-token", "open-sesame"}, policy: `
name: tools
identity: {user: {header: x-user}, key: {header: x-api-key}}
rules:
  - {name: calls, per: [user, key], rate: 3/hour}
  - {name: trial, rate: 1/hour, shadow: true}
  - {name: results, result: 1KiB}`})
	caller := []string{"X-User: <script>alert(1)</script>", "X-Api-Key: " + secret}
	r.call("a", `{"size":500}`, caller...).ok()
	r.call("a", `{"size":5000}`, caller...).refused("")
	r.call("a", `{"size":500000,"sse":true}`, caller...).refused("")
	r.post(rpc("1", "tools/call", `{"name":`+rawjson.Quote(markup+"\u202e\x1b[2J")+`}`), caller...).refused("Rate limit")
	r.awaitMetric(4, "requests_total")
	r.write("policy.yaml", "rules: [{name: calls, rat: 1/hour}]")
	r.awaitMetric(0, "reload_successful")

	foreign := "rebound.test:" + port(r.filter.Ready[1])
	document, screenshot := r.browse("http://anyone:open-sesame@" + foreign + "/?paused")
	words := visibleText(document)
	for _, want := range []string{
		"Reload failed", `policy.yaml:1:23: `, "Store Working", "tools file",
		"calls rate 3/hour per key, user 3 1 0", "trial shadow rate 1/hour 3 0 3", "results result 1 KiB 3 2 0",
		"budget 1 KiB results: 3 · median ≤ 8 KiB · largest ≤ 512 KiB 0 shrunk · 2 refused",
		markup + `\u202e\x1b[2J address`, "user <script>alert(1)</script>", "key sha256:", "trial shadow tools a and 1 before", `Rate limit "calls"`,
	} {
		if !strings.Contains(words, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if unwanted := regexp.MustCompile(`<img|<script|src="|href="(https?:)?//|url\(|@import|open-sesame|` + secret).FindString(document); unwanted != "" || t.Failed() {
		t.Fatalf("the page has %q: %s", unwanted, words)
	}
	// A bar has over 200 pixels, and a legend or a label far fewer.
	painted := colours(t, screenshot)
	for name, c := range map[string]color.RGBA{"admitted": {0x2f, 0x7f, 0xd1, 0xff}, "shadowed": {0x8b, 0x5c, 0xd6, 0xff}, "over budget": {0xe0, 0x8a, 0x00, 0xff}} {
		if painted[c] < 200 {
			t.Errorf("%d pixels show what was %s", painted[c], name)
		}
	}

	if document, _ = r.browse("http://" + foreign + "/?paused"); strings.Contains(document, "alert(1)") {
		t.Error("a host name that points at loopback is let in without the token")
	}
	r.admin("/").is(200, "Latest refusals").hasHeader("Cache-Control", "no-store")
}

func TestSlotsWaitsAndTimeOutsAreCounted(t *testing.T) {
	r := start(t, setup{policy: `rules: [{name: slots, tools: a, concurrency: 2, wait: 1m}, {name: time, tools: b, timeout: 50ms}, {name: never, tools: c, timeout: 0}]`})
	first, awaitFirst := r.holding("a")
	ctx, disconnect := context.WithCancel(t.Context())
	r.begin(ctx, toolCall(newID(), "a", `{"hold":true}`))
	r.seen.next()
	awaitThird := r.begin(t.Context(), toolCall(newID(), "a", `{}`))
	r.awaitMetric(1, "waiters")
	r.awaitMetric(2, "slots_in_use", `rule="slots"`)
	disconnect()
	awaitThird().ok()
	r.awaitMetric(1, "slots_in_use")
	r.awaitMetric(1, "wait_seconds_count", `rule="slots"`)
	first.release()
	awaitFirst().ok()
	r.awaitMetric(0, "slots_in_use")
	r.awaitMetric(3, "admitted_total", `rule="slots"`)

	r.call("b", `{"hold":true}`).refused("Time limit")
	r.call("c", `{}`).refused("does not allow")
	r.awaitMetric(1, "timeouts_total")
	r.awaitMetric(1, "matches_total", `rule="never"`)
	r.awaitMetric(0, "admitted_total", `rule="never"`)
}

func TestTheStatusPageFollowsTheSharedStore(t *testing.T) {
	server := valkeytest.Start(t, valkeytest.Valkey, "--requirepass", "hunter2")
	r := start(t, setup{store: "redis://:hunter2@" + server.Addr, policy: `{on_store_error: allow, rules: [{name: calls, rate: 100/hour}]}`})
	shows := func(words string) {
		t.Helper()
		r.eventually("the page to say "+words, func() bool {
			r.call("a", `{}`).ok()
			page := r.admin("/")
			page.check(strings.Contains(page.body, server.Addr) && !strings.Contains(page.body, "hunter2"), "the store's address and no password")
			return strings.Contains(visibleText(page.body), words)
		})
	}
	shows("Store Working")
	server.Kill()
	shows("Store Unreachable")
	shows("The store's last error")
}
