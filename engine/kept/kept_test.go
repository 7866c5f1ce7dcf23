package kept

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"mcplimit/internal/fit"
	"mcplimit/store"
)

// oneResult is a keeper that has room for one result, and shows its chunks.
type oneResult struct {
	id      store.Digest
	chunks  []string
	fetched int
}

func (o *oneResult) Keep(_ context.Context, _ time.Time, k *store.Kept, _ int64) (bool, error) {
	bytes := 0
	o.id, o.chunks = k.ID, make([]string, k.Chunks)
	for i := range o.chunks {
		o.chunks[i] = k.Chunk(i)
		bytes += len(o.chunks[i])
	}
	return int64(bytes) == k.Bytes, nil
}

func (o *oneResult) Chunks(_ context.Context, _ time.Time, id store.Digest, first, count int) ([]string, error) {
	if id != o.id || first+count > len(o.chunks) {
		return nil, nil
	}
	o.fetched += count
	return o.chunks[first : first+count], nil
}

func section(name string, lines int) fit.Section {
	var text strings.Builder
	for i := range lines {
		fmt.Fprintf(&text, "secret %s %d\n", name, i)
	}
	return fit.Section{Name: name, Noun: "lines", Text: text.String(), Bytes: text.Len(), Lines: lines}
}

func TestAResultIsReadInPiecesByItsHolderAlone(t *testing.T) {
	keeper, ticket, now := &oneResult{}, NewTicket(), time.Now()
	shelf := Shelf{Store: keeper}
	header := Header{Holder: []byte("ann"), Sections: []fit.Section{section("a", 9000), section("b", 0), section("c", 5000)}}
	ok, err := shelf.Keep(now, ticket, header, store.Digest{}, time.Minute)
	if !ok || err != nil || strings.Contains(strings.Join(keeper.chunks, ""), "secret") {
		t.Fatalf("kept is %v (%v), or the store can read the text", ok, err)
	}
	result, err := shelf.Open(now, ticket, "ann")
	if err != nil {
		t.Fatal(err)
	}
	for i, s := range header.Sections {
		for offset := 0; offset < s.Bytes; offset += 9973 {
			keeper.fetched = 0
			want := s.Text[offset:min(offset+10000, s.Bytes)]
			got, err := result.Read(i, offset, len(want))
			if got != want || keeper.fetched > 2 {
				t.Fatalf("%s at %d: got %.50q from %d chunks (%v)", s.Name, offset, got, keeper.fetched, err)
			}
		}
	}
	_, foreign := shelf.Open(now, ticket, "bob")
	_, unknown := shelf.Open(now, NewTicket(), "ann")
	keeper.chunks[1], keeper.chunks[2] = keeper.chunks[2], keeper.chunks[1]
	_, swapped := result.Read(0, 0, 10)
	for _, err := range []error{foreign, unknown, swapped} {
		if !errors.Is(err, ErrGone) {
			t.Errorf("got %v", err)
		}
	}
}

// The fixture is a cursor, an id and the chunks, one to a line. Never write it again.
func TestFormat1Opens(t *testing.T) {
	file, err := os.ReadFile("testdata/format-1.txt")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Fields(string(file))
	var stored []string
	for _, line := range lines[1:] {
		raw, _ := base64.StdEncoding.DecodeString(line)
		stored = append(stored, string(raw))
	}
	ticket, at, ok := ParseCursor(lines[0])
	if !ok || at != (fit.Position{Section: 2, Offset: 300, Line: 4, Search: 5}) {
		t.Fatalf("the cursor is at %+v (%v)", at, ok)
	}
	shelf := Shelf{Store: &oneResult{id: store.Digest([]byte(stored[0])), chunks: stored[1:]}}
	result, err := shelf.Open(time.Now(), ticket, "ann")
	if err != nil {
		t.Fatal(err)
	}
	for i := range result.Sections {
		result.Sections[i].Text, _ = result.Read(i, 0, result.Sections[i].Bytes)
	}
	diff := cmp.Diff(filledHeader(), result.Header)
	if diff != "" {
		t.Error(diff)
	}
}

func filledHeader() Header {
	rows := fit.Section{
		Name: "hits", Noun: "rows", Form: fit.Elements, Text: "{}\n[1]\n", Bytes: 7, Lines: 3, Before: 1, Sent: 3, SentLines: 1,
	}
	return Header{
		Format: 1, Holder: []byte("ann"), Method: "tools/call", Name: "search", Arguments: `{"q":1}`, Tab: []byte(`{"e":[]}`),
		Limits:   []fit.Limit{{Scale: fit.Scale{Measure: fit.Tokens, Media: 9}, Most: 2000}, {Most: 9000}},
		Sections: []fit.Section{rows, section("log", 2400)},
	}
}

// FuzzCursor wants every position to come back from its cursor, and no other text to be taken for a cursor.
func FuzzCursor(f *testing.F) {
	cursor := Ticket{1, 2, 3}.Cursor(fit.Position{Section: 1, Offset: 70000, Line: 900})
	for _, text := range []string{cursor, `"` + cursor + `".`, cursor[:len(cursor)-1], cursor[:30] + "a" + cursor[31:], "", "\xff"} {
		f.Add(text, uint32(1<<31-1), uint16(1<<16-1))
	}
	f.Fuzz(func(t *testing.T, text string, n uint32, search uint16) {
		ticket, at, ok := ParseCursor(text)
		if ok && !strings.Contains(text, ticket.Cursor(at)) {
			t.Fatalf("%q is taken for %s", text, ticket.Cursor(at))
		}
		n %= 1 << 31
		want := fit.Position{Section: int(n), Offset: int(n), Line: int(n), Search: search}
		again, got, ok := ParseCursor(ticket.Cursor(want))
		if !ok || again != ticket || got != want {
			t.Fatalf("%+v came back as %+v (%v)", want, got, ok)
		}
	})
}
