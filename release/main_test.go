package main

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/dayfly-ci/dayfly/e2e/tools"
)

func archiveFor(t *testing.T, architecture string) string {
	programs, archive := t.TempDir(), filepath.Join(t.TempDir(), "image.tar")
	tools.Check(t, os.WriteFile(filepath.Join(programs, "dayfly"), []byte(architecture), 0o600))
	tools.Check(t, run([]string{"image", programs, architecture, "1.2.3", archive}, io.Discard))
	return archive
}

func TestPushGivesEachArchitectureItsImage(t *testing.T) {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "open" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	host, logins := server.Listener.Addr().String(), t.TempDir()
	t.Setenv("DOCKER_CONFIG", logins)
	tools.Check(t, os.WriteFile(filepath.Join(logins, "config.json"),
		fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:open"))), 0o600))

	var said strings.Builder
	tools.Check(t, run([]string{"push", host + "/team/dayfly", "1.2.3", archiveFor(t, "amd64"), archiveFor(t, "arm64")}, &said))
	if want := "--set image.repository=" + host + "/team/dayfly,image.tag=1.2.3\n"; !strings.HasSuffix(said.String(), want) {
		t.Errorf("it said %q, without %q", &said, want)
	}

	tag, err := name.NewTag(host + "/team/dayfly:1.2.3")
	tools.Check(t, err)
	for _, architecture := range []string{"amd64", "arm64"} {
		pulled, err := remote.Image(tag, remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		tools.Check(t, err)
		config, err := pulled.ConfigFile()
		tools.Check(t, err)
		files := tar.NewReader(mutate.Extract(pulled))
		header, err := files.Next()
		tools.Check(t, err)
		content, err := io.ReadAll(files)
		tools.Check(t, err)
		if header.Name != "dayfly" || header.Mode != 0o755 || string(content) != architecture || config.Config.User != "65532:65532" {
			t.Errorf("%s: file %s with mode %o holds %q, run as %q", architecture, header.Name, header.Mode, content, config.Config.User)
		}
	}
}

func TestImageIsReproducible(t *testing.T) {
	first, err := os.ReadFile(archiveFor(t, "amd64"))
	tools.Check(t, err)
	second, err := os.ReadFile(archiveFor(t, "amd64"))
	tools.Check(t, err)
	if !bytes.Equal(first, second) || !bytes.Contains(first, []byte(`"localhost/dayfly:1.2.3"`)) {
		t.Error("two builds differ, or lack the chart's default name")
	}
}

func TestPushRefusesWhatIsNoRepository(t *testing.T) {
	for _, repository := range []string{"dayfly", "https://images.test/dayfly", "images.test/dayfly:1", "images.test/Dayfly"} {
		if err := run([]string{"push", repository, "1.2.3", "absent.tar"}, io.Discard); err == nil || !strings.Contains(err.Error(), "REGISTRY/NAME") {
			t.Errorf("%s: %v", repository, err)
		}
	}
}
