package clientip

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"strings"
)

// The signatures of the two versions of the PROXY protocol's header.
const (
	v1Signature = "PROXY "
	v2Signature = "\r\n\r\n\x00\r\nQUIT\n"
)

var errProxyHeader = errors.New("the connection does not start with a valid PROXY header")

// ReadProxyHeader reads a header of version 1 or 2, and returns its source address. That
// is the zero Addr if the proxy opened the connection for itself, as for a health check.
func ReadProxyHeader(r *bufio.Reader) (source netip.Addr, err error) {
	start, err := r.Peek(len(v2Signature))
	switch {
	case err != nil:
		return source, err
	case string(start) == v2Signature:
		source, err = readV2Header(r)
	case strings.HasPrefix(string(start), v1Signature):
		source, err = readV1Header(r)
	default:
		return source, errProxyHeader
	}
	return source.WithZone("").Unmap(), err
}

func readV1Header(r *bufio.Reader) (netip.Addr, error) {
	const maxLength = 107
	line, err := r.ReadSlice('\n')
	text, hasCRLF := strings.CutSuffix(string(line), "\r\n")
	if err != nil || !hasCRLF || len(line) > maxLength {
		return netip.Addr{}, errProxyHeader
	}
	tokens := strings.Split(text, " ") // PROXY, family, source, destination and their ports.
	if tokens[1] == "UNKNOWN" {
		return netip.Addr{}, nil
	}
	if len(tokens) == 6 && (tokens[1] == "TCP4" || tokens[1] == "TCP6") {
		if source, err := netip.ParseAddr(tokens[2]); err == nil {
			return source, nil
		}
	}
	return netip.Addr{}, errProxyHeader
}

func readV2Header(r *bufio.Reader) (source netip.Addr, err error) {
	const commandLocal, commandProxy = 0x20, 0x21 // Version 2, and the command.
	var fixed struct {
		Signature       [len(v2Signature)]byte
		Command, Family byte
		Length          uint16
	}
	if err := binary.Read(r, binary.BigEndian, &fixed); err != nil {
		return source, err
	}
	if fixed.Command != commandLocal && fixed.Command != commandProxy {
		return source, errProxyHeader
	}
	block := make([]byte, fixed.Length)
	if _, err := io.ReadFull(r, block); err != nil || fixed.Command == commandLocal {
		return source, err
	}
	const familyIPv4, familyIPv6, portsSize = 1, 2, 4
	addressSize := map[byte]int{familyIPv4: 4, familyIPv6: 16}[fixed.Family>>4] // Other families have no IP address.
	if addressSize > 0 && len(block) < 2*addressSize+portsSize {
		return source, errProxyHeader
	}
	source, _ = netip.AddrFromSlice(block[:addressSize])
	return source, nil
}
