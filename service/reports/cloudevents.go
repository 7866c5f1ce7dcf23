package reports

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"

	"mcplimit/policy/identity"
	"mcplimit/store/meter"
)

// The types of CloudEvent. A billing system drops an ID that it has seen. So an hour that can still
// grow has another type than it will have when it is closed, and another ID whenever its totals change.
const (
	usageType   = "mcplimit.usage"
	partialType = "mcplimit.usage.partial"
)

// eventData is the data of a CloudEvent.
type eventData struct {
	Hour       time.Time         `json:"hour"`
	Identities map[string]string `json:"identities"`
	Totals
}

// eventWriter writes one CloudEvent in structured JSON on each line.
type eventWriter struct {
	*selection
	source string
	out    *bufio.Writer
}

// checkSource wants the source of events to be a URI reference.
func checkSource(source string) error {
	if _, err := url.Parse(source); err != nil || strings.ContainsFunc(source, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("source: %q is not a URI; write one such as //eu.example.com/shop", source)
	}
	return nil
}

func (w *eventWriter) write(hour meter.Hour, row *meter.Row) error {
	e := event.New()
	data := eventData{hour.Start(), maps.Collect(row.Labels.All()), totalsOf(&row.Totals)}
	if err := e.SetData(event.ApplicationJSON, data); err != nil {
		return err
	}
	// Some billing systems go by the ID alone, so that has the source in it.
	kind, facts := usageType, []string{w.source, w.policy.Name, hour.Start().Format(time.RFC3339), string(row.Labels)}
	if !hour.Closed(w.now) {
		kind, facts = partialType, append(facts, string(e.Data()))
	}
	id := identity.Sum(facts...)
	e.SetID(hex.EncodeToString(id[:]))
	e.SetType(kind)
	e.SetSource(w.source)
	e.SetTime(hour.Start())
	if per := w.policy.Meter.Per; len(per) > 0 {
		e.SetSubject(subjectOf(row.Labels.Get(w.policy.Identities.Name(per[0]))))
	}
	if err := event.WriteJson(&e, w.out); err != nil {
		return err
	}
	return w.out.WriteByte('\n')
}

func (w *eventWriter) flush() error { return w.out.Flush() }

// subjectOf percent-encodes what a subject may not hold, the spaces that readers
// would trim from its ends, and the percent sign. So no two values have one subject.
func subjectOf(value string) string {
	var subject strings.Builder
	for at := 0; at < len(value); {
		r, size := utf8.DecodeRuneInString(value[at:])
		char, atEdge := value[at:at+size], at == 0 || at+size == len(value)
		invalid := r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Noncharacter_Code_Point)
		if invalid || r == '%' || atEdge && unicode.IsSpace(r) {
			char = url.PathEscape(char)
		}
		subject.WriteString(char)
		at += size
	}
	return subject.String()
}
