package redact

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

// secretTemplates are values with § in the position of a secret.
var secretTemplates = []string{
	"postgres://shop:§@db:5432/shop",
	"redis://:§@cache",
	"amqp://a:§@one,amqp://b:§@two",
	"https://§@git.example/shop.git",
	"jdbc:mysql://db/shop?user=shop&password=§&ssl=true",
	"jdbc:sqlserver://db;PWD=§;encrypt=true",
	"jdbc:oracle:thin:shop/§@db:1521:live",
	"/orders;jsessionid=§",
	"/files?access_token=§&X-Amz-Signature=§&page=2",
	"-Xmx1g -Djavax.net.ssl.keyStorePassword=§ -Dmode=live",
	`-Dspring.application.json={"db":{"password": §}}`,
	`PlainLoginModule required username="shop" password=§;`,
}

func TestMaskText_MasksEmbeddedSecrets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		template := rapid.SampledFrom(secretTemplates).Draw(t, "template")
		secret := rapid.StringMatching(`[A-Za-z0-9_.~%+!-]{1,20}`).Draw(t, "secret")
		if strings.Contains(template, `"`) {
			secret = `"` + secret + ` \" and more"`
		}
		masked := MaskText(strings.ReplaceAll(template, "§", secret))
		assert.Equal(t, strings.ReplaceAll(template, "§", "******"), masked)
		assert.Equal(t, masked, MaskText(masked))
	})
	assert.Equal(t, "mysql://shop:******@db/shop", MaskText("mysql://shop:p@s/s,w#rd@db/shop"), "passwords may be unescaped")
}

func TestMaskText_PreservesOtherValues(t *testing.T) {
	for _, value := range []string{"", "ada@example.com", "http://shop:8080/a?b=c", "http://shop:8080/users/ada@example.com", "password=", "a=b=c", `{"a": 1}`} {
		assert.Equal(t, value, MaskText(value))
	}
}

func FuzzMaskText(f *testing.F) {
	for _, template := range secretTemplates {
		f.Add(template)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if masked := MaskText(text); masked != text {
			assert.Contains(t, masked, "******")
		}
	})
}
