package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	gomail "github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

func newMailSender(cfg *config.Notifier) sender { return newRecipientSender(cfg, nil) }

// newRecipientSender returns a sender for the envelope addresses in recipients, or for all of cfg.To if that is nil.
func newRecipientSender(cfg *config.Notifier, recipients []string) sender {
	tlsClient := cfg.NewTLSClient(func(c *tls.Config) { c.ServerName = cmp.Or(c.ServerName, cfg.URL.Hostname()) })
	return func(ctx context.Context, e event.Event) error {
		message, err := buildMessage(cfg, e)
		if err != nil {
			return backoff.Permanent(err)
		}
		dialer, err := gomail.NewClient(cfg.URL.Hostname(), buildMailOptions(ctx, cfg, tlsClient.Config())...)
		if err != nil {
			return backoff.Permanent(err)
		}
		client, err := dialer.DialToSMTPClientWithContext(ctx)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		defer dialer.CloseWithSMTPClient(client) //nolint:errcheck // A failed QUIT does not undo a delivery.
		result, err := sendMessage(client, message, recipients)
		switch {
		case getReplyCode(err) >= 500:
			return backoff.Permanent(err)
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case len(result.rejections) == 0:
			return nil
		}
		partial := partialError{
			error: errors.Join(result.rejections...), hasAccepted: result.hasAccepted, hasFailed: len(result.rejections) > len(result.deferred),
		}
		if len(result.deferred) > 0 {
			partial.retry = newRecipientSender(cfg, result.deferred)
		}
		return backoff.Permanent(partial)
	}
}

// A mailResult holds the server's replies to RCPT TO.
type mailResult struct {
	hasAccepted bool
	rejections  []error
	deferred    []string // The recipients that were rejected with a 4xx code.
}

// sendMessage sends message to each of recipients that the server accepts; nil means all
// of the message's recipients. The library's own Send aborts if any is rejected.
func sendMessage(client *smtp.Client, message *gomail.Msg, recipients []string) (result mailResult, err error) {
	from, err := message.GetSender(false)
	if err == nil && recipients == nil {
		recipients, err = message.GetRecipients()
	}
	if err != nil {
		return result, err
	}
	if err := client.Mail(from); err != nil {
		return result, fmt.Errorf("sender %s: %w", from, err)
	}
	for _, recipient := range recipients {
		err := client.Rcpt(recipient)
		code := getReplyCode(err)
		switch {
		case err == nil:
			result.hasAccepted = true
			continue
		case code == 0:
			return result, err
		case code < 500:
			result.deferred = append(result.deferred, recipient)
		}
		result.rejections = append(result.rejections, fmt.Errorf("recipient %s: %w", recipient, err))
	}
	if !result.hasAccepted {
		return result, nil
	}
	body, err := client.Data()
	if err != nil {
		return result, err
	}
	if _, err := message.WriteTo(body); err != nil {
		return result, err
	}
	return result, body.Close()
}

// getReplyCode returns the SMTP reply code in err, or 0 if err is not a server reply.
func getReplyCode(err error) int {
	if reply, isReply := errors.AsType[*textproto.Error](err); isReply {
		return reply.Code
	}
	return 0
}

// buildMessage formats e as a plain-text mail with one line per member.
func buildMessage(cfg *config.Notifier, e event.Event) (*gomail.Msg, error) {
	const maxSubjectLength, maxLineLength = 150, 2000
	lines := []string{
		e.Message, "", "kind: " + string(e.Kind), "subject: " + e.Subject, "node: " + e.Node, "time: " + e.Time.Format(time.RFC3339),
	}
	for _, name := range slices.Sorted(maps.Keys(e.Details)) {
		lines = append(lines, name+": "+formatDetail(e.Details[name]))
	}
	for i, line := range lines {
		lines[i] = sanitizeLine(line, maxLineLength)
	}
	m := gomail.NewMsg(gomail.WithNoDefaultUserAgent())
	m.Subject(sanitizeLine("[tidegate] "+string(e.Kind)+" "+e.Subject, maxSubjectLength))
	m.SetMessageIDWithValue(e.ID + "@tidegate")
	m.SetGenHeader("Auto-Submitted", "auto-generated")
	m.SetBodyString(gomail.TypeTextPlain, strings.Join(lines, "\n")+"\n")
	return m, errors.Join(m.From(cfg.From), m.To(cfg.To...))
}

// buildMailOptions selects the port, TLS mode and authentication for cfg. The connection is closed when ctx ends.
func buildMailOptions(ctx context.Context, cfg *config.Notifier, tlsConfig *tls.Config) []gomail.Option {
	host, isImplicitTLS := cfg.URL.Hostname(), cfg.URL.Scheme == "smtps"
	startTLS := host != "localhost" && !net.ParseIP(host).IsLoopback()
	if cfg.StartTLS != nil {
		startTLS = *cfg.StartTLS
	}
	port, policy := gomail.DefaultPortTLS, gomail.TLSMandatory
	var dialer interface {
		DialContext(context.Context, string, string) (net.Conn, error)
	} = new(net.Dialer)
	switch {
	case isImplicitTLS:
		port, policy, dialer = gomail.DefaultPortSSL, gomail.NoTLS, &tls.Dialer{Config: tlsConfig}
	case !startTLS:
		port, policy = gomail.DefaultPort, gomail.NoTLS
	}
	if configuredPort, err := strconv.Atoi(cfg.URL.Port()); err == nil {
		port = configuredPort
	}
	options := []gomail.Option{
		gomail.WithTLSPolicy(policy), gomail.WithPort(port), gomail.WithTLSConfig(tlsConfig),
		// The library honors a context only while it dials.
		gomail.WithDialContextFunc(func(dialCtx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(dialCtx, network, address)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		}),
	}
	if isImplicitTLS {
		options = append(options, gomail.WithSSL())
	}
	password, _ := cfg.URL.User.Password()
	if user := cmp.Or(cfg.Username, cfg.URL.User.Username()); user != "" {
		// Both mechanisms refuse an unencrypted connection to a remote host. Auto-discovery
		// would select neither over smtps, because the library did not dial the connection.
		auth := gomail.WithOpportunisticSMTPAuth(gomail.SMTPAuthPlain, gomail.SMTPAuthLogin)
		options = append(options, auth, gomail.WithUsername(user), gomail.WithPassword(cmp.Or(cfg.Password.Reveal(), password)))
	}
	return options
}
