// Package event defines the kinds of events, and the journal: a bounded record of
// state changes that feeds the log, notifiers and the dashboard. It imports no other package of the proxy.
package event

import (
	"encoding/json"
	"maps"
	"time"
)

// An Event is one state change that is of interest to operators.
type Event struct {
	ID      string    `json:"id"` // Unique in the cluster.
	Time    time.Time `json:"time"`
	Kind    Kind      `json:"kind"`
	Subject string    `json:"subject"` // The name of what changed.
	Node    string    `json:"node"`    // The node that first recorded the event.
	Message string    `json:"message"` // One human-readable sentence.
	// Details are additional values, such as an alert's threshold. In JSON they are
	// siblings of the members above. The map must not be modified once recorded.
	Details map[string]any `json:"-"`
}

// A Recorder accepts events. Record never blocks.
type Recorder interface {
	Record(Event)
}

// MarshalJSON writes the event as one flat object.
func (e Event) MarshalJSON() ([]byte, error) {
	flat := map[string]any{}
	maps.Copy(flat, e.Details)
	maps.Copy(flat, e.getFixedMembers())
	return json.Marshal(flat)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (e *Event) UnmarshalJSON(data []byte) error {
	type plain Event
	if err := json.Unmarshal(data, (*plain)(e)); err != nil {
		return err
	}
	if err := json.Unmarshal(data, &e.Details); err != nil {
		return err
	}
	for name := range e.getFixedMembers() {
		delete(e.Details, name)
	}
	return nil
}

func (e Event) getFixedMembers() map[string]any {
	return map[string]any{
		"id": e.ID, "time": e.Time, "kind": e.Kind, "subject": e.Subject, "node": e.Node, "message": e.Message,
	}
}
