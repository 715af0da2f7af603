package notify

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// newWebhookSender returns a sender that posts the event's API representation, signed as
// Standard Webhooks specifies. Webhook-Id is the same for every retry.
func newWebhookSender(cfg *config.Notifier) sender {
	key, _ := cfg.SigningKey() // Validated when the configuration was loaded.
	return func(ctx context.Context, e event.Event) error {
		return postJSON(ctx, cfg, cfg.URL.Reveal(), e, func(body []byte) http.Header {
			timestamp := strconv.FormatInt(time.Now().Unix(), 10)
			header := http.Header{"Webhook-Id": {e.ID}, "Webhook-Timestamp": {timestamp}}
			if len(key) > 0 {
				header.Set("Webhook-Signature", computeSignature(key, e.ID, timestamp, body))
			}
			return header
		})
	}
}

func computeSignature(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
