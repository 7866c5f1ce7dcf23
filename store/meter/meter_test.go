package meter

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"mcplimit/internal/seeded"
)

type cell struct{ user, column string }

func cells(t interface{ Fatal(...any) }, chunks ...Chunk) map[cell]int64 {
	sheet, err := Sum(chunks)
	if err != nil {
		t.Fatal(err)
	}
	all := map[cell]int64{}
	for _, row := range sheet.Rows() {
		user := row.Labels.Get("user")
		all[cell{user, "calls"}] += row.Calls
		all[cell{user, "bytes"}] += row.Bytes
		for _, c := range row.Charges {
			all[cell{user, "rule " + c.Rule}] += c.Amount
		}
	}
	maps.DeleteFunc(all, func(_ cell, n int64) bool { return n == 0 })
	return all
}

func user(name string) Labels { return Labels(AppendLabel(AppendLabel(nil, "org", ""), "user", name)) }

func TestMergingInAnyOrderKeepsTheTotals(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text, amount := rapid.SampledFrom([]string{"", "r", "ann", "\x00\xff"}), rapid.Int64Range(-1e12, 1e12)
		want := map[cell]int64{}
		var chunks []Chunk
		for range rapid.IntRange(1, 30).Draw(t, "entries") {
			name, rule, n := text.Draw(t, "user"), text.Draw(t, "rule"), amount.Draw(t, "amount")
			entry := Entry(nil).Row(user(name)).Calls(1).Totals(&Totals{Bytes: n}).Charge(rule, n)
			chunks = append(chunks, Plain+Chunk(entry))
			want[cell{name, "calls"}]++
			want[cell{name, "bytes"}] += n
			want[cell{name, "rule " + rule}] += n

			from := rapid.IntRange(0, len(chunks)).Draw(t, "merged from")
			merged, err := Merge(chunks[from:]...)
			if err != nil {
				t.Fatal(err)
			}
			chunks = slices.Insert(chunks[:from], 0, merged)
		}
		maps.DeleteFunc(want, func(_ cell, n int64) bool { return n == 0 })
		if diff := cmp.Diff(want, cells(t, chunks...), cmp.AllowUnexported(cell{})); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestATotalCannotOverflow(t *testing.T) {
	huge := Plain + Chunk(Entry(nil).Row(user("ann")).Charge("credits", math.MaxInt64-1))
	if got := cells(t, huge, huge)[cell{"ann", "rule credits"}]; got != math.MaxInt64 {
		t.Errorf("got %d", got)
	}
}

func TestASettlementGoesToItsCallsHourUntilShortlyBeforeThatCloses(t *testing.T) {
	ten := HourOf(time.Date(2027, 1, 1, 10, 59, 0, 0, time.UTC))
	call := Call{Hour: ten}
	for after, want := range map[time.Duration]Hour{59: ten, 64: ten, 65: ten + 1, 200: ten + 3} {
		now := ten.Start().Add(after * time.Minute)
		if got := call.PageAt(now, [16]byte{}).Hour; got != want || got.Closed(now.Add(4*time.Minute)) {
			t.Errorf("at %v it goes to %v", now, got.Start())
		}
	}
}

func TestPendingEntriesTakeTheRoomOfTheirCombinationsWhileTheyCannotBeWritten(t *testing.T) {
	var pending Pending
	entry := Entry(nil).Row(user("ann")).Calls(1)
	const rounds, calls = 10, 100_000
	for range rounds {
		for range calls {
			pending.Add(Page{}, entry)
		}
		batch := pending.Take()[Page{}]
		batch.Fold()
		pending.PutBack(Page{}, batch)
	}
	batch := pending.Take()[Page{}]
	if got := cells(t, batch.Chunk())[cell{"ann", "calls"}]; got != rounds*calls || len(batch.Entries) > foldAt {
		t.Errorf("%d calls take %d bytes", got, len(batch.Entries))
	}
}

func FuzzChunk(f *testing.F) {
	f.Add(string(Entry(nil).Row(user("ann")).Calls(1).Charge("credits", -7)))
	f.Add("r\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Add("r\x00c")
	f.Add("r\x03010r\x03000c\x800")
	f.Fuzz(func(t *testing.T, records string) {
		merged, err := Merge(Plain + Chunk(records))
		if errors.Is(err, ErrDamaged) {
			return
		}
		if !maps.Equal(cells(t, Plain+Chunk(records)), cells(t, merged)) {
			t.Error("merging has changed the totals")
		}
	})
}

func TestASheetAddsUpManyRowsByTheIdentitiesThatItIsGiven(t *testing.T) {
	const users, tools = 10 * batchSize, 3
	var chunks []Chunk
	for tool := range tools {
		var entry Entry
		for i := range users {
			labels := AppendLabel([]byte(user(strconv.Itoa(i))), "tool", strconv.Itoa(tool))
			entry = entry.Row(Labels(labels)).Calls(1).Charge("all", int64(i)).Charge(strconv.Itoa(tool), 1)
		}
		merged, err := Merge(Plain + Chunk(entry))
		if err != nil {
			t.Fatal(err)
		}
		chunks = append(chunks, merged)
	}
	sheet := Sheet{Per: []string{"org", "user"}}
	if err := sheet.Add(chunks...); err != nil || len(sheet.Rows()) != users {
		t.Fatalf("there are %d rows: %v", len(sheet.Rows()), err)
	}
	for _, row := range sheet.Rows() {
		name := row.Labels.Get("user")
		i, _ := strconv.ParseInt(name, 10, 64)
		if row.Labels != Labels(AppendLabel(nil, "user", name)) || row.Calls != tools ||
			row.Charged("all") != tools*i || row.Charged("0") != 1 || row.Charged("2") != 1 {
			t.Fatalf("got %+v", *row)
		}
	}
}

func TestLabelsWithOneHashHaveARowEach(t *testing.T) {
	var sheet Sheet
	for i := range 200 {
		entry := Row{user(strconv.Itoa(i % 100)), Totals{Calls: 1}}
		sheet.batch = append(sheet.batch, lookup{Row: entry, hash: math.MaxUint64})
		sheet.addBatch()
	}
	if rows := sheet.Rows(); len(rows) != 100 || slices.ContainsFunc(rows, func(r *Row) bool { return r.Calls != 2 }) {
		t.Errorf("there are %d rows, and the first has %d calls", len(rows), rows[0].Calls)
	}
}
