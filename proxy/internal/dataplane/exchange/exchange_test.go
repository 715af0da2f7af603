package exchange_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tidegate/tidegate/proxy/internal/dataplane/exchange"
	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

type callRecorder []string

func (c *callRecorder) HandleFinish(_ *exchange.Exchange, token uint64) {
	*c = append(*c, fmt.Sprint("finished ", token))
}

func (c *callRecorder) RecordProgress() {}
func (c *callRecorder) Abandon()        {}

func (c *callRecorder) Release(outcome exchange.Outcome) {
	*c = append(*c, fmt.Sprint("released ", outcome == exchange.Dropped))
}

func TestFinish_DropsPermitThenCallsFinishersInReverse(t *testing.T) {
	var actual callRecorder
	ex := exchange.New()
	ex.OnFinish(&actual, 1)
	ex.OnFinish(&actual, 2)
	ex.SetPermit(&actual)
	ex.Finish()
	assert.Equal(t, callRecorder{"released true", "finished 2", "finished 1"}, actual)
}

func TestReleasePermit_ReleasesOnce(t *testing.T) {
	var actual callRecorder
	ex := exchange.New()
	ex.SetPermit(&actual)
	ex.ReleasePermit(exchange.Served)
	ex.Finish()
	assert.Equal(t, callRecorder{"released false"}, actual)
}

func TestCopyToArena_CopiesNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ex := exchange.New()
		defer ex.Finish()
		originals := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 300)).Draw(t, "originals")
		var copies [][]byte
		for _, original := range originals {
			copies = append(copies, ex.CopyToArena(original))
		}
		for _, k := range copies {
			_ = append(k, "spill"...)
		}
		for i, k := range copies {
			require.True(t, bytes.Equal(originals[i], k))
		}
	})
}

func TestHeaders_EditsKeepOrderAndIgnoreCase(t *testing.T) {
	var headers httpmsg.Headers
	for _, name := range []string{"a", "X-User", "b", "x-user", "c", "B"} {
		headers.Add([]byte(name), []byte("old"))
	}
	headers.Set([]byte("X-USER"), []byte("new"))
	headers.Remove("b")
	assert.Equal(t, "[{a old} {X-User new} {c old}]", fmt.Sprintf("%s", headers))
}

func TestEqualFold_FoldsOnlyASCIILetters(t *testing.T) {
	for a := range 256 {
		for b := range 256 {
			expected := a == b || a < 128 && b < 128 && bytes.EqualFold([]byte{byte(a)}, []byte{byte(b)})
			require.Equal(t, expected, httpmsg.EqualFold([]byte{byte(a)}, []byte{byte(b)}), "%#x and %#x", a, b)
		}
	}
}

func TestCapture_RejectsBodyOverLimit(t *testing.T) {
	c := &exchange.Capture{Limit: 4}
	require.NoError(t, exchange.WriteResponse(c, &httpmsg.ResponseHeader{Status: 200}, []byte("four"), nil))
	assert.Equal(t, "four", string(c.Body))
	_, err := c.Write([]byte("!"))
	assert.EqualError(t, err, "bad response: response body is larger than 4 bytes")
}
