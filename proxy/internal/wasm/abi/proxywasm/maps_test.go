package proxywasm

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/platform/httpmsg"
)

const twoPairs = "\x02\x00\x00\x00" + "\x01\x00\x00\x00\x01\x00\x00\x00" + "\x01\x00\x00\x00\x02\x00\x00\x00" + "a\x001\x00b\x0022\x00"

func TestAppendPairs_MatchesSpecification(t *testing.T) {
	headers := httpmsg.Headers{{Name: []byte("A"), Value: []byte("1")}, {Name: []byte("b"), Value: []byte("22")}}
	assert.Equal(t, twoPairs, string(appendPairs(nil, headers)))
}

func FuzzParsePairs(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\xff\xff\xff\xff", twoPairs, twoPairs[:len(twoPairs)-1]} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		headers, err := parsePairs(data)
		if err != nil {
			return
		}
		again, err := parsePairs(appendPairs(nil, headers))
		require.NoError(t, err)
		require.Len(t, again, len(headers))
		for i, f := range headers {
			require.True(t, httpmsg.EqualFold(f.Name, again[i].Name) && bytes.Equal(f.Value, again[i].Value))
		}
	})
}
