package registry

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/proxy/internal/cluster/store"
	"github.com/tidegate/tidegate/proxy/internal/platform/redact"
)

func TestRegister_StoresNoSecretExceptCredentials(t *testing.T) {
	clusterStore := store.NewMemoryStore()
	r := newTestRegistry(t, clusterStore, "a", "")
	id, err := r.Register(Registration{Name: "shop", HealthURL: "http://127.0.0.1/health", Metadata: map[string]string{
		"username": "ops", "user.password": "", "userpassword": "needed", "api.token": "hunter2", "db": `{"password":"hunter2","pool":5}`,
	}})
	require.NoError(t, err)
	r.TrySync(t.Context())
	stored, err := clusterStore.Sync(t.Context(), store.Table{Name: "registrations"}, store.Cursor{})
	require.NoError(t, err)
	assert.NotContains(t, string(stored.Records[0].Value), "hunter2")

	other := newTestRegistry(t, clusterStore, "b", "")
	other.TrySync(t.Context())
	described, _ := other.GetInstance(id)
	assert.Equal(t, map[string]string{
		"username": "ops", "user.password": redact.Placeholder, "userpassword": redact.Placeholder, "api.token": redact.Placeholder, "db": `{"password":******,"pool":5}`,
	}, described.Registration.Metadata)

	registration, _ := other.GetRegistration(id)
	request := &http.Request{Header: http.Header{}}
	registration.Authorize(request)
	user, password, _ := request.BasicAuth()
	assert.Equal(t, []string{"ops", "needed"}, []string{user, password})
}
