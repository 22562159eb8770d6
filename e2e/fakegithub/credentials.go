package fakegithub

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Token is a personal access token with every right, accepted until revoked.
const Token = "ghp_simulated0personal0access0token00000" //nolint:gosec // opens only the simulator

// Rights are what a credential may do. The zero value allows everything.
type Rights struct {
	// Scopes are config URL paths, such as "acme" or "acme/shop". An owner covers its repositories.
	Scopes    []string
	NoRunners bool // it may not manage runners
	Actions   ActionsAccess
	// OAuthScopes is what replies say of a classic token. It grants nothing.
	OAuthScopes string
}

// ActionsAccess is the repository permission that reading and re-running jobs takes.
type ActionsAccess int

// The levels.
const (
	ActionsWrite ActionsAccess = iota
	ActionsRead
	ActionsNone
)

func (r Rights) covers(scope string) bool {
	return len(r.Scopes) == 0 || slices.ContainsFunc(r.Scopes, func(own string) bool {
		return strings.HasPrefix(scope+"/", strings.ToLower(own)+"/")
	})
}

// App is a GitHub App with one installation.
type App struct {
	ID             int64
	ClientID       string
	InstallationID int64
	Key            *rsa.PrivateKey
	Rights         Rights
	Suspended      bool
}

// PrivateKeyPEM is the key as GitHub's download has it.
func (a App) PrivateKeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(a.Key)}))
}

// credential is the root of a chain of tokens.
type credential struct {
	restCalls   int
	connections int
	rights      Rights
	isApp       bool
	revoked     bool
}

type installedApp struct {
	App
	credential *credential
}

// sharedKey spares each test the making of a key.
var sharedKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err) // the system's random source does not fail
	}
	return key
})

// AddToken accepts a personal access token, or changes its rights.
func (s *Server) AddToken(token string, rights Rights) {
	defer s.change()()
	s.grants[token] = &grant{kind: AccessToken, credential: &credential{rights: rights}}
	s.secrets = append(s.secrets, token)
}

// RevokeToken refuses a personal access token and its registration tokens. Admin and queue tokens live on
// until they expire.
func (s *Server) RevokeToken(token string) {
	defer s.change()()
	if g := s.grants[token]; g != nil {
		g.credential.revoked = true
	}
}

// AddApp installs an App, and returns it with its unset ids and key filled in.
func (s *Server) AddApp(app App) App {
	if app.Key == nil {
		app.Key = sharedKey()
	}
	defer s.change()()
	app.ID = cmp.Or(app.ID, 1000+int64(len(s.apps)))
	app.ClientID = cmp.Or(app.ClientID, "Iv23li"+strconv.FormatInt(app.ID, 10))
	app.InstallationID = cmp.Or(app.InstallationID, 4711+int64(len(s.apps)))
	s.apps = append(s.apps, &installedApp{app, &credential{rights: app.Rights, isApp: true}})
	if !s.opts.Lean {
		key := app.PrivateKeyPEM()
		s.keepSecret(key, strings.Split(key, "\n")[10]) // one line survives any escaping of newlines
	}
	return app
}
