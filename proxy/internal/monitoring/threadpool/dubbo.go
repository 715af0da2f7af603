package threadpool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpclient"
)

var (
	// Pool status:OK, max:500, core:500, largest:51, active:1, task:51, service port: 12029
	//
	// With executor isolation the "port" is a service key, such as group/com.example.Shop:1.0.
	// JSON may escape its slash.
	poolStatus  = regexp.MustCompile(`Pool status:\s*\w+((?:,\s*[a-z]+:\s*\d+)+)(?:,\s*service port:\s*((?:[^\s,;|"'<}\]\\]|\\/)+))?`)
	statusField = regexp.MustCompile(`,\s*([a-z]+):\s*(\d+)`)

	errNoStatus = errors.New(`response does not contain "Pool status:"`)
)

// parseStatus adds each Dubbo status string in text to result, as a pool named
// after its port or service key.
func (r *reader) parseStatus(text string, result *reading) error {
	statuses := poolStatus.FindAllStringSubmatch(text, maxPools+1)
	for i, status := range statuses {
		id := poolID{strings.ReplaceAll(status[2], `\/`, "/"), strconv.Itoa(i)}
		fields := map[string]string{}
		for _, field := range statusField.FindAllStringSubmatch(status[1], -1) {
			fields[field[1]] = field[2]
		}
		for stat, name := range r.Metrics {
			if value, err := strconv.ParseFloat(fields[name], 64); err == nil {
				result.set(id, stat, value)
			}
		}
	}
	if len(statuses) == 0 {
		return errNoStatus
	}
	return nil
}

// readStatus reads a health page. It accepts 503, which the page returns when a pool is exhausted.
func (r *reader) readStatus(ctx context.Context, result *reading) error {
	d, err := r.client.FetchDocument(ctx, httpclient.Request{URL: r.URL.Unredacted(), AllowedStatus: http.StatusServiceUnavailable})
	if err != nil {
		return err
	}
	return r.parseStatus(d.Text, result)
}

func (r *reader) readConsole(ctx context.Context, result *reading) error {
	response, err := runConsoleCommand(ctx, r.URL.Host, "status -l")
	if err != nil {
		return fmt.Errorf("%s: %w", r.URL.Host, cmp.Or(context.Cause(ctx), err))
	}
	if err := r.parseStatus(response, result); err != nil {
		return fmt.Errorf("%w; since Dubbo 2.7 the protocol's telnet parameter must list status (received %.100q)", err, response)
	}
	return nil
}

// runConsoleCommand sends command to Dubbo's telnet console, and returns the output before the next prompt.
func runConsoleCommand(ctx context.Context, address, command string) (string, error) {
	const maxResponseSize = 1 << 20
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := io.WriteString(conn, command+"\r\n"); err != nil {
		return "", err
	}
	scanner := bufio.NewScanner(conn)
	scanner.Buffer(nil, maxResponseSize)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		response, rest, hasPrompt := bytes.Cut(data, []byte("dubbo>"))
		if !hasPrompt && (!atEOF || len(data) == 0) {
			return 0, nil, nil
		}
		return len(data) - len(rest), response, nil
	})
	for scanner.Scan() {
		// An error is returned with the output, because truncated output could end in a partial number.
		if response := bytes.TrimSpace(scanner.Bytes()); len(response) > 0 {
			return string(response), scanner.Err()
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return "", fmt.Errorf("response is larger than the limit of %d MiB", maxResponseSize>>20)
	}
	return "", cmp.Or(scanner.Err(), io.ErrUnexpectedEOF)
}
