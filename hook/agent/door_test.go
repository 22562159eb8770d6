package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/dayfly-ci/dayfly/hook/step"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func newTestDoor(t testing.TB) Door {
	client := breakingClient(new(atomic.Int64))
	defer client.Close()
	if door := client.OpenDoor(t.Context(), loopback); door != nil {
		return *door
	}
	t.Fatal("the agent has opened no door")
	return Door{}
}

// onlyThrough is a client without an exec stream.
func onlyThrough(door Door) *Client {
	return NewClient(Link{
		Timing: DefaultTiming, Door: &door, DoorFailed: func() {},
		Dial: func(context.Context) (net.Conn, error) { return nil, errors.New("no exec stream") },
		Lost: func(_ context.Context, cause error, _ time.Duration) error { return cause },
	})
}

func TestADoorOpensOnlyToItsRunnerWithItsKey(t *testing.T) {
	door := newTestDoor(t)
	if _, err := onlyThrough(door).Describe(t.Context()); err != nil {
		t.Fatal("the runner:", err)
	}
	var foreign Door
	if err := breakingClient(new(atomic.Int64)).attempt(t.Context(), pathDoor, encode(netip.MustParseAddr("127.0.0.2")), decode(&foreign)); err != nil {
		t.Fatal(err)
	}
	if _, err := onlyThrough(foreign).Describe(t.Context()); err == nil {
		t.Error("a door has opened to another address than its runner's")
	}

	other := newTestDoor(t)
	other.Address = door.Address
	if _, err := onlyThrough(other).Describe(t.Context()); err == nil {
		t.Error("the hook has taken another agent for its own")
	}
	trusting := onlyThrough(other)
	trusting.direct.Load().transport.TLSClientConfig.InsecureSkipVerify = true
	if _, err := trusting.Describe(t.Context()); err == nil {
		t.Error("a door has opened to another key")
	}
}

// breakingDoor leads to door for one connection, and breaks that after allowance bytes of answers.
func breakingDoor(t *rapid.T, door Door, allowance int64) Door {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	agent := door.Address
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		_ = listener.Close()
		defer near.Close()
		far, err := net.Dial("tcp", agent)
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.CopyN(near, far, allowance)
	}()
	door.Address = listener.Addr().String()
	return door
}

func TestAStepMovesToTheExecStreamAtAnyByte(t *testing.T) {
	parent, door := t.TempDir(), newTestDoor(t)
	const lines = 2000
	rapid.Check(t, func(t *rapid.T) {
		link, failures := breakingClient(new(atomic.Int64)).link, 0
		link.Door, link.DoorFailed = new(breakingDoor(t, door, rapid.Int64Range(0, 2*lines).Draw(t, "allowance"))), func() { failures++ }
		client := NewClient(link)
		defer client.Close()
		id := rand.Text()
		command := step.Command{Argv: []string{"sh", "-c", `echo run >> $0; yes | head -n 2000; cat $0; exit 5`, id}, Dir: parent}
		var output strings.Builder
		code, err := client.Run(context.Background(), id, command, func(chunk step.Chunk) error {
			_, err := output.Write(chunk.Data)
			return err
		})
		if err != nil || code != 5 || output.String() != strings.Repeat("y\n", lines)+"run\n" || failures != 1 {
			t.Fatalf("code %d, %d bytes of output, %d failures of the door, error %v", code, output.Len(), failures, err)
		}
	})
}

func TestAForgedDoorIsNotTried(t *testing.T) {
	runner, key := netip.MustParseAddr("10.0.0.1"), newTestDoor(t).Key
	for address, want := range map[string]bool{
		"10.0.0.2:80": true, "[fd00::2]:80": true, "10.0.0.1:80": true,
		"127.0.0.1:80": false, "[::ffff:127.0.0.1]:80": false, "0.0.0.0:80": false, "[fe80::1]:80": false, "example.test:80": false, "": false,
	} {
		if got := (Door{Address: address, Key: key}).plausibleFor(runner); got != want {
			t.Errorf("%q: got %v", address, got)
		}
	}
	if (Door{Address: "10.0.0.2:80", Key: key[:5]}).plausibleFor(runner) {
		t.Error("a key that is too short has passed")
	}
}

func TestStopTakesWhicheverWayWorks(t *testing.T) {
	door := newTestDoor(t)
	config, err := door.tls()
	if err != nil {
		t.Fatal(err)
	}
	stalling := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	stalling.EnableHTTP2, stalling.TLS = true, config
	stalling.StartTLS()
	defer stalling.Close()

	stalledDoor := breakingClient(new(atomic.Int64)).link
	stalledDoor.Door = &Door{stalling.Listener.Addr().String(), door.Certificate, door.Key}
	noExec := onlyThrough(door).link
	noExec.Lost = stalledDoor.Lost
	for name, link := range map[string]Link{"the door stalls": stalledDoor, "no exec stream": noExec} {
		id, runner := rand.Text(), breakingClient(new(atomic.Int64))
		command := step.Command{Argv: []string{"sh", "-c", "echo started; exec sleep 600"}, Dir: "/"}
		code, err := runner.Run(t.Context(), id, command, func(step.Chunk) error { return NewClient(link).Stop(t.Context(), id) })
		if err != nil || code == 0 {
			t.Errorf("%s: code %d, error %v", name, code, err)
		}
	}
}
