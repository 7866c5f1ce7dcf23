package reports

import (
	"bufio"
	"encoding/hex"
	"maps"
	"net/url"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"mcplimit/policy/identity"
	"mcplimit/store/meter"
)

// The types of CloudEvent. A billing system drops an ID that it has seen. So an hour that can still
// grow has another type and ID than it will have when it is closed, or the rest of it would never be billed.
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
	out *bufio.Writer
}

func (w *eventWriter) write(hour meter.Hour, row *meter.Row) error {
	kind := usageType
	if !hour.Closed(w.now) {
		kind = partialType
	}
	id := identity.Sum(kind, w.policy.Name, hour.Start().Format(time.RFC3339), string(row.Labels))
	e := event.New()
	e.SetID(hex.EncodeToString(id[:]))
	e.SetType(kind)
	e.SetSource("/mcplimit/" + url.PathEscape(w.policy.Name))
	e.SetTime(hour.Start())
	if per := w.policy.Meter.Per; len(per) > 0 {
		e.SetSubject(row.Labels.Get(w.policy.Identities.Name(per[0])))
	}
	data := eventData{hour.Start(), maps.Collect(row.Labels.All()), totalsOf(&row.Totals)}
	if err := e.SetData(event.ApplicationJSON, data); err != nil {
		return err
	}
	if err := event.WriteJson(&e, w.out); err != nil {
		return err
	}
	return w.out.WriteByte('\n')
}

func (w *eventWriter) flush() error { return w.out.Flush() }
