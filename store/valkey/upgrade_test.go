package valkey

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcplimit/store"
	"mcplimit/store/storetest"
	"mcplimit/store/valkey/valkeytest"
)

// oldReplica runs the script of the first release, which testdata has as it was. Never write that file again.
type oldReplica struct {
	server *valkeytest.Server
	script string
}

// run does one op on a counter, with the head that its verb needs. The counter is a rate, or a quota for a month.
func (old oldReplica) run(now time.Time, v verb, head writer, c store.Counter) reader {
	window := c.Window.Span.Microseconds()
	if c.Window.Period != "" {
		window = -1
	}
	args := append(head, strings.Repeat("ticket..", 2)...).size(1).size(0)
	args = append(args, 0, 0).number(window).number(c.Limit).number(c.Cost).number(c.Receipt)
	args = append(args, 0)
	header := append(writer(nil).number(now.UnixMicro()).number(0), "previous"...)
	ops := append(writer{byte(v)}.size(1).size(len(args)), args...)
	key := keyName(store.Digest{}, c.Key.Scope, "", c.Key.ID)
	reply := reader(old.server.Do("EVAL", old.script, "1", key, string(header), string(ops)))
	reply.number()
	return reader(reply.text())
}

func (old oldReplica) admit(now time.Time, c store.Counter) (admitted bool, used, receipt int64) {
	reply := old.run(now, admit, writer{0}.number(0), c)
	admitted = reply.flag()
	reply.unsigned(1)
	used = reply.number()
	reply.number()
	return admitted, used, reply.number()
}

func (old oldReplica) refund(now time.Time, c store.Counter, receipt int64) {
	c.Receipt = receipt
	old.run(now, settle, writer{byte(store.Failed)}.text("").text("").flag(false), c)
}

func TestOldAndNewReplicasShareTheirCounters(t *testing.T) {
	t.Parallel()
	script, err := os.ReadFile("testdata/script-1.lua")
	if err != nil {
		t.Fatal(err)
	}
	server := valkeytest.Start(t, valkeytest.Valkey)
	old, r := oldReplica{server, string(script)}, open(t, server.URL(), Options{Timeout: patient, Simulated: true})
	// The new replicas may already have a policy that gives a rule a burst or an anchor.
	bucket, anchored := storetest.Rate("bucket", 4), storetest.Quota("anchored", 4)
	bucket.Burst = 4
	anchored.Window.Movable = true
	for _, c := range []store.Counter{storetest.Rate("rate", 4), storetest.Quota("quota", 4), bucket, anchored} {
		_, _, receipt := old.admit(r.Now, c)
		if c.Burst == 0 { // In a bucket the old script does not find its entry again, and gives nothing back.
			r.Want(true, storetest.Call(c))
			old.refund(r.Now, c, receipt)
		}
		r.WantUsed(1, c)
		if admitted, used, _ := old.admit(r.Now, storetest.Costing(2, c)); !admitted || used != 3 {
			t.Errorf("at %s the old replica found %d", c.Key.Scope, used)
		}
		r.Want(true, storetest.Call(c))
		r.Want(false, storetest.Call(c))
		if admitted, _, _ := old.admit(r.Now, c); admitted {
			t.Errorf("the old replica went past the limit of %s", c.Key.Scope)
		}
	}

	// An old replica does not see a grant, and does not lose it.
	granted := storetest.Quota("granted", 1)
	r.Timeline.Adjust(nil, storetest.Grant(10, granted, 1))
	_, _, receipt := old.admit(r.Now, granted)
	old.refund(r.Now, granted, receipt)
	old.admit(r.Now, granted)
	r.WantLeft(10, granted)
	lasts, _ := strconv.ParseInt(server.Do("PTTL", keyName(store.Digest{}, granted.Key.Scope, "", granted.Key.ID)), 10, 64)
	if lasts < (30 * 24 * time.Hour).Milliseconds() {
		t.Errorf("the key lasts for %d ms", lasts)
	}
}

var newFormat = flag.String("new-format", "", "write the keys of a filled store into this file")

// The keys in testdata must never be written again: a new format gets a new file.
func TestTheKeysOfPlansStillOpenWhole(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t, valkeytest.Valkey)
	r := open(t, server.URL(), Options{Timeout: patient, Simulated: true})
	r.Fill(func() {})
	written := server.Dump()
	if *newFormat != "" {
		if err := os.WriteFile(*newFormat, []byte(written), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	checkedIn, err := os.ReadFile("testdata/plans-format-1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, dump := range []string{written, string(checkedIn)} {
		server.Restore(dump)
		r.Now = storetest.Start
		r.WantFilled()
	}
}
