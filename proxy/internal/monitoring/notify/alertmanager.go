package notify

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

const (
	// Alertmanager resolves an alert that is not resent within alertLifetime, so the
	// alerts of a node that crashes do not fire indefinitely.
	resendInterval = time.Minute
	alertLifetime  = 4 * resendInterval
)

// A postableAlert is an item of POST /api/v2/alerts.
type postableAlert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt"`
}

func newAlertmanagerSender(cfg *config.Notifier) sender {
	const path = "/api/v2/alerts"
	target := cfg.URL.URL
	target.Path = strings.TrimSuffix(strings.TrimRight(target.Path, "/"), path) + path
	return func(ctx context.Context, e event.Event) error {
		return postJSON(ctx, cfg, target.Unredacted(), []postableAlert{buildAlert(e, cfg.Labels, time.Now())}, nil)
	}
}

// buildAlert converts e to an Alertmanager alert. Labels are an alert's identity, and
// Alertmanager notifies only when the set of identities changes. So a value that must notify
// or resolve separately is a label, and one that changes with each sample is an annotation.
func buildAlert(e event.Event, labels map[string]string, now time.Time) postableAlert {
	a := postableAlert{
		Labels:      map[string]string{"alertname": string(e.Kind), "subject": e.Subject, "service": "tidegate", "node": e.Node},
		Annotations: map[string]string{"summary": e.Message, "node": e.Node},
		StartsAt:    e.Time, EndsAt: now.Add(alertLifetime).UTC(),
	}
	for name, value := range e.Details {
		a.Annotations[name] = formatDetail(value)
	}
	if c, isCondition := getConditionKey(e); isCondition {
		a.Labels["alertname"] = string(c.Start)
		if e.Kind == c.End {
			a.EndsAt = e.Time
		}
	} else {
		a.Labels["event_id"] = e.ID
	}
	maps.Copy(a.Labels, labels)
	for _, name := range []string{"rung", "server"} {
		if value, found := a.Annotations[name]; found {
			a.Labels[name] = value
		}
	}
	return a
}

// formatDetail formats value, and numbers without an exponent: 5000000, not 5e+06.
func formatDetail(value any) string {
	if number, isFloat := value.(float64); isFloat {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}
