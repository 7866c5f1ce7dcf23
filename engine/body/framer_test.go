package body_test

import (
	"slices"
	"strings"
	"testing"

	"mcplimit/engine/body"
)

// feed gives a framer text in chunks of one size, and returns the frames that it completes.
func feed(f *body.Framer, text string, size int) (frames []body.Frame) {
	for chunk := range slices.Chunk([]byte(text), size) {
		for data := string(chunk); data != ""; {
			taken, complete := f.Add(data)
			data = data[len(taken):]
			if complete {
				frames = append(frames, f.Take())
			}
		}
	}
	return frames
}

func TestFramesDoNotDependOnChunks(t *testing.T) {
	want := []body.Frame{
		{Raw: "id: 1\ndata: \n\n", EventID: "1"},
		{Raw: ": ping\n"},
		{Raw: "event: message\ndata: {\"a\":\ndata: 1}\nid: 2\n\n", Message: "{\"a\":\n1}", EventID: "2"},
	}
	stream := want[0].Raw + want[1].Raw + want[2].Raw
	for size := 1; size <= len(stream); size++ {
		got := feed(&body.Framer{Events: true}, stream, size)
		if !slices.Equal(got, want) {
			t.Fatalf("in chunks of %d bytes, got %+v, want %+v", size, got, want)
		}
	}
}

func TestADroppedFrameKeepsOnlyItsIDs(t *testing.T) {
	f := &body.Framer{Events: true}
	feed(f, "id: e7\ndata: {\"result\":{\"text\":\""+strings.Repeat("x", 5000), 700)
	f.Drop()
	feed(f, strings.Repeat("x", 5000), 700)
	if f.Len() != 0 {
		t.Errorf("%d bytes of a dropped frame are held", f.Len())
	}
	got := feed(f, "\"},\"id\":42}\n\ndata: {}\n\n", 3)
	want := []body.Frame{{EventID: "e7", DroppedID: "42"}, {Raw: "data: {}\n\n", Message: "{}"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestHoldingResumesAfterAPassedFrame(t *testing.T) {
	f := &body.Framer{Events: true}
	feed(f, "data: [1,", 4)
	passed := f.Pass()
	if passed != "data: [1," {
		t.Errorf("Pass returned %q", passed)
	}
	got := feed(f, "2]\n\ndata: {}\n\n", 4)
	want := []body.Frame{{}, {Raw: "data: {}\n\n", Message: "{}"}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
