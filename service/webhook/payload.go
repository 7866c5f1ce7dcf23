package webhook

import (
	"crypto/rand"
	"encoding/json"
	"time"

	"mcplimit/engine/observe"
)

// format is the version of a stored event.
const format = 1

// stored is an event in the outbox. It keeps its ID and its body through every attempt.
type stored struct {
	Format int             `json:"format"`
	ID     string          `json:"id"`
	Raised time.Time       `json:"raised"`
	Body   json.RawMessage `json:"body"`
}

// Payload is the body of a webhook, in the shape that Standard Webhooks recommends.
type Payload struct {
	Type      observe.EventType `json:"type"`
	Timestamp time.Time         `json:"timestamp"`
	Data      Data              `json:"data"`
}

// Data holds the fields of an observe.Event that apply.
type Data struct {
	Policy string `json:"policy,omitempty"`
	Rule   string `json:"rule,omitempty"`
	// Caller has a value for each identity's name.
	Caller    map[string]string `json:"caller"`
	Limit     int64             `json:"limit,omitempty"`
	Used      int64             `json:"used,omitempty"`
	Threshold float64           `json:"threshold,omitempty"`
	Until     time.Time         `json:"until,omitzero"`
	Reason    string            `json:"reason,omitempty"`
}

// encode gives an event its ID, and returns its stored form.
func encode(now time.Time, e observe.Event) (string, error) {
	data := Data{
		Policy: e.Policy, Rule: e.Rule, Caller: map[string]string{}, Limit: e.Limit, Used: e.Used,
		Threshold: e.Threshold, Until: e.Until.UTC(), Reason: e.Reason,
	}
	for _, one := range e.Caller {
		if earlier := data.Caller[one.Name]; earlier != "" {
			one.Value = earlier + " " + one.Value
		}
		data.Caller[one.Name] = one.Value
	}
	body, err := json.Marshal(Payload{e.Type, now.UTC(), data})
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(stored{format, "msg_" + rand.Text(), now.UTC(), body})
	return string(text), err
}
