package api

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// pingInterval keeps an idle stream open through proxies. It is also the write timeout.
const pingInterval = 15 * time.Second

// RegisterEvents adds the journal, as a list or as a live stream.
func (a *API) RegisterEvents(journal *event.Journal) {
	a.handleRaw("GET /api/v1/events", accessAdmin, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
			a.writeJSON(w, http.StatusOK, "application/json", journal.Events())
		} else if err := streamEvents(w, r, journal, a.tokenRevoked); err != nil {
			a.log.Debug("event stream ended", "error", err)
		}
	}))
}

// streamEvents sends the journal as server-sent events, starting after Last-Event-ID if the
// journal has it, and then each new event, until tokenRevoked closes or the client disconnects.
func streamEvents(w http.ResponseWriter, r *http.Request, journal *event.Journal, tokenRevoked <-chan struct{}) error {
	subscription := journal.Subscribe(r.Context())
	history := journal.Events()
	isSent := make(map[string]bool, len(history))
	for _, e := range history {
		isSent[e.ID] = true
	}
	lastEventID := r.Header.Get("Last-Event-ID")
	pending := history[1+slices.IndexFunc(history, func(e event.Event) bool { return e.ID == lastEventID }):]

	w.Header().Set("Content-Type", "text/event-stream")
	for {
		if err := sendEvents(w, pending); err != nil {
			return err
		}
		pending = nil
		select {
		case <-time.After(pingInterval):
		case <-tokenRevoked:
			return nil
		case e, isOpen := <-subscription:
			if !isOpen {
				return nil
			}
			if !isSent[e.ID] {
				pending = []event.Event{e}
			}
		}
	}
}

// sendEvents writes and flushes events, or a ping if there are none.
func sendEvents(w http.ResponseWriter, events []event.Event) error {
	controller := http.NewResponseController(w)
	if err := controller.SetWriteDeadline(time.Now().Add(pingInterval)); err != nil {
		return err
	}
	if len(events) == 0 {
		if _, err := io.WriteString(w, ": ping\n\n"); err != nil {
			return err
		}
	}
	for _, e := range events {
		data, err := json.Marshal(e)
		if err == nil {
			_, err = fmt.Fprintf(w, "id: %s\ndata: %s\n\n", e.ID, data)
		}
		if err != nil {
			return err
		}
	}
	return controller.Flush()
}
