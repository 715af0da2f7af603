package notify

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// chatEscaper escapes Slack's three control characters. Slack-compatible chats also
// interpret a bare @name and Markdown links, which a zero-width space disables.
var chatEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "@\u200b", "](", "]\u200b(")

func newSlackSender(cfg *config.Notifier) sender {
	return func(ctx context.Context, e event.Event) error {
		const maxTextLength = 3000
		text := chatEscaper.Replace(sanitizeLine(fmt.Sprintf("[%s] %s: %s", e.Node, e.Kind, e.Message), maxTextLength))
		message := map[string]any{"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}
		return postJSON(ctx, cfg, cfg.URL.Reveal(), message, nil)
	}
}

// sanitizeLine truncates text to maxLength runes, and replaces line breaks and other
// control characters with spaces.
func sanitizeLine(text string, maxLength int) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.*s", maxLength, text))
}
