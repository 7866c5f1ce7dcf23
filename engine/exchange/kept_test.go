package exchange

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"mcplimit/engine/fairshare"
	"mcplimit/engine/kept"
	"mcplimit/internal/mcp"
	"mcplimit/store"
	"mcplimit/store/embedded"
)

func TestASearchOfALargeResultNeedsRoomInMemory(t *testing.T) {
	w := newWorld(t, `rules: [{name: results, result: 2KiB, shrink: auto}]`)
	w.engine.Kept = kept.Shelf{Store: &embedded.Keeper{}, Room: store.DefaultMaxKept}
	text := strings.Repeat(`hay hay\n`, quickToRead/4) + "Needle"
	shrunk, _ := w.exchange("/mcp", aCall, mcp.JSON, `{"id":1,"result":{"content":[{"type":"text","text":"`+text+`"}]}}`)
	cursor := gjson.Get(shrunk, "result._meta.mcplimit/more.cursor").Raw
	read := func(find, want string) {
		t.Helper()
		arguments := `{"cursor":` + cursor + `,"find":"` + find + `"}`
		call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_more","arguments":` + arguments + `}}`
		if got, _ := w.exchange("/mcp", call, mcp.JSON); !strings.Contains(got, want) {
			t.Errorf("want %q, got %.500s", want, got)
		}
	}

	var others fairshare.Hold
	w.must(w.engine.memory.results.Hold(&others, store.Digest{1}, w.engine.Limits.MaxHeld, w.engine.Limits.MaxHeld))
	read("needle", "Try this cursor again soon")
	read("", "hay hay")
	others.Free()
	read("needle", "Needle")
	if held, _ := w.engine.memory.results.Used(); held > 0 {
		t.Errorf("%d bytes are still held", held)
	}
}
