//go:build monitoring

package monitoring

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/dayfly-ci/dayfly/e2e/rig"
	"github.com/dayfly-ci/dayfly/e2e/tools"
)

// browser is a headless Chromium, driven over WebDriver.
type browser struct {
	t       *testing.T
	session string
}

func openBrowser(t *testing.T, r *rig.Rig) *browser {
	b := &browser{t: t, session: serve(t, "chromedriver", func(port int) []string { return []string{fmt.Sprint("--port=", port)} })}
	r.Await("chromedriver", func() bool {
		response, err := http.Get(b.session + "/status")
		return err == nil && response.Body.Close() == nil
	})
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars", "--user-data-dir=" + t.TempDir(),
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root otherwise
	}
	b.session += "/session/" + call[struct{ SessionID string }](b, "/session", `{"capabilities": {"alwaysMatch": {
		"goog:loggingPrefs": {"browser": "ALL"}, "goog:chromeOptions": {"binary": %s, "args": %s}}}}`, quoted(tools.Require(t, "chromium")), quoted(args)).SessionID
	t.Cleanup(func() {
		if request, err := http.NewRequest(http.MethodDelete, b.session, nil); err == nil {
			if response, err := http.DefaultClient.Do(request); err == nil {
				_ = response.Body.Close()
			}
		}
	})
	return b
}

func quoted[T any](value T) []byte {
	text, _ := json.Marshal(value) // strings only
	return text
}

func call[T any](b *browser, path, body string, args ...any) T {
	b.t.Helper()
	response, err := http.Post(b.session+path, "application/json", bytes.NewReader(fmt.Appendf(nil, body, args...)))
	tools.Check(b.t, err)
	defer response.Body.Close()
	var reply struct{ Value json.RawMessage }
	tools.Check(b.t, json.NewDecoder(response.Body).Decode(&reply))
	if response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s: %s", path, reply.Value)
	}
	var value T
	tools.Check(b.t, json.Unmarshal(reply.Value, &value))
	return value
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	return call[T](b, "/execute/sync", `{"script": %s, "args": []}`, quoted("return "+expression))
}

func (b *browser) visit(address string) { call[struct{}](b, "/url", `{"url": %q}`, address) }

func (b *browser) resize(width, height int) {
	call[struct{}](b, "/goog/cdp/execute", `{"cmd": "Emulation.setDeviceMetricsOverride", "params": {"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}}`, width, height)
}

func (b *browser) text() string { return evaluate[string](b, "document.body.innerText") }

func (b *browser) screenshot() []byte {
	return call[struct{ Data []byte }](b, "/goog/cdp/execute", `{"cmd": "Page.captureScreenshot", "params": {}}`).Data
}

// complaints are the console's lines since the last call, such as script errors and refused loads.
func (b *browser) complaints() []struct{ Message string } {
	return call[[]struct{ Message string }](b, "/se/log", `{"type": "browser"}`)
}
