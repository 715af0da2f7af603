package inspect

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestMaskJSON_MasksByNameAtAnyDepth(t *testing.T) {
	encoded, err := json.Marshal(maskJSON("", gjson.Parse(`{"PWD": "/srv", "DB_PASS": "a", "api.keys[0]": "b", "bypass": 9007199254740993,
		"list": [{"credentials": {"user": "c"}, "unset.password": null}, "x://u:d@h"]}`)))
	require.NoError(t, err)
	assert.Equal(t, `{"DB_PASS":"******","PWD":"/srv","api.keys[0]":"******","bypass":9007199254740993,`+
		`"list":[{"credentials":"******","unset.password":null},"x://u:******@h"]}`, string(encoded))
}
