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
		got := feed(&body.Framer{Label: body.LabelEvents}, stream, size)
		if !slices.Equal(got, want) {
			t.Fatalf("in chunks of %d bytes, got %+v, want %+v", size, got, want)
		}
	}
}

func TestADroppedFrameKeepsOnlyItsIDs(t *testing.T) {
	f := &body.Framer{Label: body.LabelEvents}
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
	f := &body.Framer{Label: body.LabelEvents}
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

// deliver is feed for a reader that also takes a frame when its message is whole. It returns the frames' bytes.
func deliver(label body.Label, text string, size int) string {
	f := &body.Framer{Label: label}
	var out strings.Builder
	for chunk := range slices.Chunk([]byte(text), size) {
		for _, frame := range feed(f, string(chunk), size) {
			out.WriteString(frame.Raw)
		}
		if f.Whole() {
			out.WriteString(f.Take().Raw)
		}
	}
	return out.String()
}

func TestAnEventIsDeliveredOnceItsMessageIsWhole(t *testing.T) {
	const message = `{"result":{"text":"}\"]"},"id":1}`
	for _, c := range []struct{ sent, want string }{
		{"data: " + message, "data: " + message + "\n\n"},
		{"id: {7}\ndata: " + message + "\n", "id: {7}\ndata: " + message + "\n\n"},
		{"id: 7\r\ndata: " + message + "\r\n", "id: 7\r\ndata: " + message + "\r\n\r\n"},
		{"data: [\ndata: {}\ndata: ]\n\n: ping\n", "data: [\ndata: {}\ndata: ]\n\n: ping\n"},
		{"id: 1\r\ndata: {}\r\n\r\nid: 2\r\ndata: {}\r\n\r\n", "id: 1\r\ndata: {}\r\n\r\nid: 2\r\ndata: {}\r\n\r\n"},
		{`data: {"result":{}`, ""},
		{message, "event: message\ndata: " + message + "\n\n"},
		{"\uFEFF{\n}\n[]", "event: message\ndata: { }\n\n\nevent: message\ndata: []\n\n"},
	} {
		for size := 1; size <= len(c.sent); size++ {
			got := deliver(body.LabelEvents, c.sent, size)
			if got != c.want {
				t.Fatalf("%q in chunks of %d bytes became %q, want %q", c.sent, size, got, c.want)
			}
		}
	}
}

func TestTheFirstBytesDecideHowAMislabelledBodyIsRead(t *testing.T) {
	for _, label := range []body.Label{body.LabelJSON, body.LabelOther} {
		for _, text := range []string{"\uFEFF{\n\n}", "\n\ndata: {\ndata: \ndata: }\n"} {
			f := &body.Framer{Label: label}
			early := feed(f, text, 1)
			got := f.Take().Message
			if len(early) > 0 || got != "{\n\n}" {
				t.Errorf("%q under label %d gave %v and %q", text, label, early, got)
			}
		}
	}
}
