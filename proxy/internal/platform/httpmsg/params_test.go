package httpmsg

import (
	"math/rand/v2"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listValues calls get with each index until it finds no value.
func listValues(get func(index int) ([]byte, bool)) (values []string) {
	for {
		value, found := get(len(values))
		if !found {
			return values
		}
		values = append(values, string(value))
	}
}

func listQueryParams(query, name string) []string {
	return listValues(func(index int) ([]byte, bool) { return AppendQueryParam(nil, []byte(query), []byte(name), index) })
}

func TestAppendQueryParam_KeepsInvalidAndControlEscapes(t *testing.T) {
	assert.Equal(t, []string{"%0D%0Ax: y", "%zz%4", "%00%7F", "1;a=2", ""}, listQueryParams("a=%0D%0Ax:+y&a=%zz%4&%61=%00%7F&A=0&a=1;a=2&&a", "a"))
}

func TestAppendQueryParam_AgreesWithStandardLibrary(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{"a", "b", "=", "&", "&a=", "+", "%61", "%26", "%3D", "%c3%A9", "%25"}
	for range 2000 {
		var query string
		for range random.IntN(12) {
			query += pieces[random.IntN(len(pieces))]
		}
		expected, err := url.ParseQuery(query)
		require.NoError(t, err)
		for _, name := range []string{"a", "b", "a b", ""} {
			require.Equal(t, expected[name], listQueryParams(query, name), "%q in %q", name, query)
		}
	}
}

func TestHeaders_ReturnRepeatedHeadersAndCookies(t *testing.T) {
	var headers Headers
	headers.Add([]byte("cookie"), []byte(`id; xid=0; id=a=b;ID=1`))
	headers.Add([]byte("Other"), []byte("id=2"))
	headers.Add([]byte("Cookie"), []byte(` id = "c d" ; id="; id=`))
	assert.Equal(t, []string{"a=b", "c d", `"`, ""}, listValues(func(i int) ([]byte, bool) { return headers.GetCookie([]byte("id"), i) }))
	assert.Len(t, listValues(func(i int) ([]byte, bool) { return headers.GetAt("COOKIE", i) }), 2)
}
