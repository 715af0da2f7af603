package notify

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	netmail "net/mail"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/config"
	"github.com/tidegate/tidegate/proxy/internal/monitoring/event"
)

// A mailServer is a fake SMTP server for one connection.
type mailServer struct {
	tls           *tls.Config // Nil to offer none.
	isImplicitTLS bool        // TLS from the first byte, rather than after STARTTLS.
	isLoginOnly   bool        // Offer AUTH LOGIN only, as Exchange does.

	repliesByLine map[string]string // Replies to whole commands, in place of "250 ok".
}

// A transcript holds the commands and the message that a client sent.
type transcript struct{ plaintext, encrypted, message string }

// send mails hostileEvent to the server. keys are additional TOML keys for the notifier.
func (m mailServer) send(t *testing.T, keys string) (transcript, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	done := make(chan transcript, 1)
	go func() {
		var session transcript
		if conn, err := listener.Accept(); assert.NoError(t, err) {
			session = m.serveSession(conn)
			_ = conn.Close()
		}
		done <- session
	}()
	url := "smtp://" + listener.Addr().String()
	if m.isImplicitTLS {
		url = "smtps://" + listener.Addr().String()
	}
	ctx, cancel := context.WithCancel(t.Context())
	err = newMailSender(parseNotifier(t, `type = "mail", url = %q, from = "a@example.com", to = "b@example.com", username = "u", password = "p"%s`, url, keys))(ctx, hostileEvent)
	cancel()
	return <-done, err
}

func (m mailServer) serveSession(conn net.Conn) (session transcript) {
	replies := map[string]string{"EHLO": "250-hello\r\n250 AUTH PLAIN", "AUTH": "235 ok", "QUIT": "221 bye"}
	if m.isLoginOnly {
		replies["EHLO"], replies["AUTH"] = "250-hello\r\n250 AUTH LOGIN", "334 VXNlcm5hbWU6"
		replies["dQ=="], replies["cA=="] = "334 UGFzc3dvcmQ6", "235 ok"
	}
	peer, commands := textproto.NewConn(conn), &session.plaintext
	startTLS := func() { peer, commands = textproto.NewConn(tls.Server(conn, m.tls)), &session.encrypted }
	if m.isImplicitTLS {
		startTLS()
	}
	for reply := "220 ready"; peer.PrintfLine("%s", reply) == nil; {
		line, err := peer.ReadLine()
		if line == "STARTTLS" && peer.PrintfLine("220 go on") == nil {
			startTLS()
			line, err = peer.ReadLine()
		}
		if err != nil {
			break
		}
		*commands += line + "\n"
		verb, _, _ := strings.Cut(line, " ")
		switch reply = cmp.Or(m.repliesByLine[line], replies[verb], "250 ok"); {
		case verb == "EHLO" && m.tls != nil && commands == &session.plaintext:
			reply = "250-hello\r\n250 STARTTLS"
		case m.isLoginOnly && strings.HasPrefix(line, "AUTH PLAIN"):
			reply = "504 unknown mechanism"
		case verb == "DATA" && peer.PrintfLine("354 go on") == nil:
			message, _ := peer.ReadDotBytes()
			session.message = string(message)
		}
	}
	return session
}

func TestMail_PreventsHeaderInjection(t *testing.T) {
	session, err := mailServer{}.send(t, "")
	require.NoError(t, err)
	assert.Contains(t, session.plaintext, "AUTH PLAIN AHUAcA==")
	assert.Equal(t, 1, strings.Count(session.plaintext, "RCPT TO"))
	message, err := netmail.ReadMessage(strings.NewReader(session.message))
	require.NoError(t, err)
	assert.Equal(t, "[tidegate] alert.raised web  Bcc: x@example.com", message.Header.Get("Subject"))
	assert.NotContains(t, message.Header, "Bcc")
	assert.Contains(t, message.Header.Get("Content-Type"), "text/plain")
	assert.Contains(t, session.message, "\nrung: 90\n")
}

func TestMail_FailsWithoutRequiredTLS(t *testing.T) {
	session, err := mailServer{}.send(t, ", starttls = true")
	assert.ErrorContains(t, err, "STARTTLS")
	assert.NotContains(t, session.plaintext, "AUTH")
}

func TestMail_SendsOverVerifiedTLS(t *testing.T) {
	certificateSource := httptest.NewTLSServer(nil) // Its certificate is for 127.0.0.1.
	certificateSource.Close()
	tlsConfig, ca := &tls.Config{Certificates: certificateSource.TLS.Certificates}, filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateSource.Certificate().Raw}), 0o600))
	for name, server := range map[string]mailServer{
		"starttls": {tls: tlsConfig}, "starttls, login": {tls: tlsConfig, isLoginOnly: true},
		"smtps": {tls: tlsConfig, isImplicitTLS: true}, "smtps, login": {tls: tlsConfig, isImplicitTLS: true, isLoginOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			session, err := server.send(t, fmt.Sprintf(", starttls = true, ca = %q", ca))
			require.NoError(t, err)
			assert.NotContains(t, session.plaintext, "AUTH")
			assert.Contains(t, session.encrypted, "cA==")
			assert.Contains(t, session.message, "\nrung: 90\n")

			session, err = server.send(t, ", starttls = true")
			assert.ErrorContains(t, err, "certificate")
			assert.NotContains(t, session.plaintext+session.encrypted, "AUTH")
		})
	}
}

// serveSessions runs one session for each of servers, in order. It returns the
// settings of a notifier with the recipients a, b and c.
func serveSessions(t *testing.T, servers ...mailServer) (*config.Notifier, <-chan transcript) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	transcripts := make(chan transcript, len(servers))
	go func() {
		for _, server := range servers {
			if conn, err := listener.Accept(); err == nil {
				transcripts <- server.serveSession(conn)
				_ = conn.Close()
			}
		}
	}()
	const keys = `type = "mail", url = "smtp://%s", from = "x@example.com", to = ["a@example.com", "B <b@example.com>", "c@example.com"]`
	return parseNotifier(t, keys, listener.Addr()), transcripts
}

func TestMail_RejectedRecipientDoesNotAffectOthers(t *testing.T) {
	cfg, transcripts := serveSessions(t, mailServer{repliesByLine: map[string]string{
		"RCPT TO:<a@example.com>": "550 no such user", "RCPT TO:<b@example.com>": "451 greylisted",
	}}, mailServer{})
	result, isPartial := errors.AsType[partialError](newMailSender(cfg)(t.Context(), hostileEvent))
	require.True(t, isPartial)
	assert.True(t, result.hasAccepted)
	assert.True(t, result.hasFailed)
	assert.ErrorContains(t, result, "recipient <a@example.com>: 550")
	assert.Contains(t, (<-transcripts).message, "\nrung: 90\n")

	require.NoError(t, result.retry(t.Context(), hostileEvent))
	retry := <-transcripts
	assert.Contains(t, retry.plaintext, "MAIL FROM:<x@example.com>\nRCPT TO:<b@example.com>\nDATA\n")
	assert.Contains(t, retry.message, "\nrung: 90\n")
}

func TestMail_RejectedMessageIsRetriedOnlyFor4xx(t *testing.T) {
	for reply, expectedPermanent := range map[string]bool{"451 busy": false, "553 denied": true} {
		cfg, transcripts := serveSessions(t, mailServer{repliesByLine: map[string]string{"MAIL FROM:<x@example.com>": reply}})
		err := newMailSender(cfg)(t.Context(), hostileEvent)
		require.ErrorContains(t, err, reply[:3])
		assert.Equal(t, expectedPermanent, errors.Is(err, backoff.ErrPermanent))
		assert.Empty(t, (<-transcripts).message)
	}
}

func TestNotifier_DeferredRecipientDelaysNoOther(t *testing.T) {
	for rejectFor, expected := range map[time.Duration]Status{
		5 * time.Minute: {Name: "n", Type: "webhook", Sent: 4},
		2 * time.Hour:   {Name: "n", Type: "webhook", Sent: 2, Dropped: 2, Error: "452 mailbox full"},
	} {
		synctest.Test(t, func(t *testing.T) {
			acceptAt, mailboxFull := time.Now().Add(rejectFor), errors.New("452 mailbox full")
			var retry sender
			retry = func(context.Context, event.Event) error {
				if time.Now().Before(acceptAt) {
					return backoff.Permanent(partialError{error: mailboxFull, retry: retry})
				}
				return nil
			}
			n := startNotifier(t, `type = "webhook"`, func(context.Context, event.Event) error {
				return backoff.Permanent(partialError{error: mailboxFull, hasAccepted: true, retry: retry})
			})
			start := time.Now()
			for range 2 {
				n.Offer(event.Event{Time: start, Kind: "gate.closed"})
			}
			n.Drain(t.Context())
			assert.Less(t, time.Since(start), drainTimeout)
			assert.Equal(t, Status{Name: "n", Type: "webhook", Queued: 2, Sent: 2, Error: "452 mailbox full"}, n.Status())
			time.Sleep(3 * time.Hour)
			assert.Equal(t, expected, n.Status())
		})
	}
}
