package notify

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

var hostileEvent = event.Event{
	ID: "ID1", Time: time.Now(), Kind: "alert.raised", Subject: "web\r\nBcc: x@example.com", Node: "edge",
	Message: "<!channel> & @all [a](b)\r\n.\r\n\x1b[2J", Details: map[string]any{"rung": 90},
}

func parseNotifier(t *testing.T, format string, args ...any) *config.Notifier {
	cfg, err := config.Parse("proxy.toml", fmt.Sprintf("notifier.n = { "+format+" }", args...))
	require.NoError(t, err)
	return cfg.Notifiers["n"]
}

// captureRequest sends e, and returns the HTTP request and body that the sender produces.
func captureRequest(t *testing.T, create func(*config.Notifier) sender, keys string, e event.Event) (*http.Request, string) {
	requests, bodies := make(chan *http.Request, 1), make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r
		bodies <- string(body)
	}))
	defer server.Close()
	require.NoError(t, create(parseNotifier(t, "url = %q, %s", server.URL, keys))(t.Context(), e))
	return <-requests, <-bodies
}

func TestWebhook_SignsRequest(t *testing.T) {
	r, body := captureRequest(t, newWebhookSender, `type = "webhook", secret = "whsec_a2V5"`, hostileEvent)
	assert.Equal(t, hostileEvent.Message, gjson.Get(body, "message").Str)
	assert.Equal(t, computeSignature([]byte("key"), "ID1", r.Header.Get("Webhook-Timestamp"), []byte(body)), r.Header.Get("Webhook-Signature"))

	// The example that the libraries of Standard Webhooks are tested with.
	key, err := parseNotifier(t, `type = "webhook", url = "127.0.0.1:1", secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"`).SigningKey()
	require.NoError(t, err)
	assert.Equal(t, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=", computeSignature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)))
}

func TestSlack_EscapesMarkup(t *testing.T) {
	_, body := captureRequest(t, newSlackSender, `type = "slack"`, hostileEvent)
	assert.Equal(t, "[edge] alert.raised: &lt;!channel&gt; &amp; @\u200ball [a]\u200b(b)  .   [2J", gjson.Get(body, "text").Str)
	assert.Equal(t, "false", gjson.Get(body, "mrkdwn").Raw)
}

func TestAlertmanager_ResolvesWithSameLabels(t *testing.T) {
	const keys = `type = "alertmanager", labels = { team = "shop" }`
	cleared := hostileEvent
	cleared.ID, cleared.Kind = "ID2", "alert.cleared"
	r, firing := captureRequest(t, newAlertmanagerSender, keys, hostileEvent)
	_, resolved := captureRequest(t, newAlertmanagerSender, keys, cleared)
	assert.Equal(t, "/api/v2/alerts", r.URL.Path)
	assert.Equal(t, `["alert.raised","shop","90"]`, gjson.Get(firing, "0.[labels.alertname,labels.team,annotations.rung]").Raw)
	assert.Equal(t, gjson.Get(firing, "0.labels").Raw, gjson.Get(resolved, "0.labels").Raw)
	assert.True(t, gjson.Get(firing, "0.endsAt").Time().After(time.Now()))
	assert.True(t, gjson.Get(resolved, "0.endsAt").Time().Before(time.Now()))
}

func TestPostJSON_RetriesOnlyTransientStatuses(t *testing.T) {
	for status, permanent := range map[int]bool{302: true, 404: true, 408: false, 429: false, 500: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", status) }))
		err := newSlackSender(parseNotifier(t, `type = "slack", url = "%s/s3cret"`, server.URL))(t.Context(), hostileEvent)
		server.Close()
		assert.Equal(t, permanent, errors.Is(err, backoff.ErrPermanent), status)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func startNotifier(t *testing.T, keys string, send sender) *Notifier {
	n := New("n", slog.New(slog.DiscardHandler))
	n.Configure(parseNotifier(t, `url = "127.0.0.1:1", %s`, keys))
	n.send = send
	go n.Run(t.Context())
	return n
}

func TestNotifier_KeepsNewestEventsInOrderDuringOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recoveryTime, attemptCount, sent := time.Now().Add(10*time.Minute), 0, []string{}
		n := startNotifier(t, `type = "webhook", events = "gate.*", subjects = "a*"`, func(_ context.Context, e event.Event) error {
			if attemptCount++; time.Now().Before(recoveryTime) {
				return errors.New("down")
			}
			sent = append(sent, e.ID)
			return nil
		})
		n.Offer(event.Event{Kind: "alert.raised", Subject: "a"})
		n.Offer(event.Event{Kind: "gate.closed", Subject: "b"})
		for i := range queueCapacity + 11 {
			n.Offer(event.Event{ID: fmt.Sprint(i), Time: time.Now(), Kind: "gate.closed", Subject: "a/b"})
			synctest.Wait()
		}
		assert.Equal(t, Status{Name: "n", Type: "webhook", Queued: queueCapacity + 1, Dropped: 10, Error: "down"}, n.Status())
		time.Sleep(12 * time.Minute)
		assert.Equal(t, Status{Name: "n", Type: "webhook", Sent: queueCapacity + 1, Dropped: 10}, n.Status())
		assert.Equal(t, []string{"0", "11", "12"}, sent[:3])
		assert.Less(t, attemptCount-len(sent), 30)
	})
}

func TestDispatcher_ResendsToAlertmanagerUntilConditionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := make(chan string, 100)
		n := startNotifier(t, `type = "alertmanager", events = "gate.closed"`, func(_ context.Context, e event.Event) error {
			sent <- string(e.Kind)
			return nil
		})
		journal, d := event.NewJournal("edge"), NewDispatcher("edge")
		d.Configure([]*Notifier{n}, Lookups{GetLiveEvents: journal.Events})
		go d.Dispatch(t.Context(), journal.Subscribe(t.Context()), journal.Subscribe(t.Context()))

		journal.Record(event.Event{Kind: "gate.closed", Subject: "busy"})
		time.Sleep(resendInterval * 5 / 2)
		journal.Record(event.Event{Kind: "gate.opened", Subject: "busy"})
		time.Sleep(time.Hour)
		require.Len(t, sent, 4)
		assert.Equal(t, []string{"gate.closed", "gate.closed", "gate.closed", "gate.opened"}, []string{<-sent, <-sent, <-sent, <-sent})
	})
}
