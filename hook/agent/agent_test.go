package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/dayfly-ci/dayfly/hook/mirror"
	"github.com/dayfly-ci/dayfly/hook/step"
)

var home Home

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "agent")
	if err != nil {
		panic(err)
	}
	home = Home(dir)
	go func() { panic(home.Serve(dir, DefaultTiming, DefaultLinger)) }()
	if _, err := breakingClient(new(atomic.Int64)).Run(context.Background(), "first", step.Command{Argv: []string{"true"}, Dir: dir}, nil); err != nil {
		panic(err)
	}
	code := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// meteredConn breaks once it has read its allowance.
type meteredConn struct {
	net.Conn
	left int
	read *atomic.Int64
}

func (c *meteredConn) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, errors.Join(io.ErrUnexpectedEOF, c.Close())
	}
	n, err := c.Conn.Read(p[:min(len(p), c.left)])
	c.left -= n
	c.read.Add(int64(n))
	return n, err
}

// breakingClient has connections that break after each of allowances in turn, and then one that lasts.
func breakingClient(read *atomic.Int64, allowances ...int) *Client {
	var dials atomic.Int64
	return NewClient(Link{
		Timing: DefaultTiming,
		Lost:   func(context.Context, error, time.Duration) error { return nil },
		Dial: func(ctx context.Context) (net.Conn, error) {
			conn, err := home.Dial(ctx)
			metered := &meteredConn{conn, 1 << 40, read}
			if n := int(dials.Add(1)); n <= len(allowances) {
				metered.left = allowances[n-1]
			}
			return metered, err
		},
	})
}

func TestAStepSurvivesABreakAtAnyByte(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		client := breakingClient(new(atomic.Int64), rapid.SliceOfN(rapid.IntRange(0, 900), 0, 2).Draw(t, "allowances")...)
		defer client.Close()
		dir, _ := os.MkdirTemp(parent, "")
		command := step.Command{Argv: []string{"sh", "-c", "echo run >> runs; echo a; echo b >&2; cat runs; exit 5"}, Dir: dir}
		streams := map[bool]string{}
		code, err := client.Run(context.Background(), rand.Text(), command, func(chunk step.Chunk) error {
			streams[chunk.Stderr] += string(chunk.Data)
			return nil
		})
		if err != nil || code != 5 || streams[false] != "a\nrun\n" || streams[true] != "b\n" {
			t.Fatalf("code %d, output %v, error %v", code, streams, err)
		}
	})
}

func BenchmarkOutput(b *testing.B) {
	b.Run("exec", func(b *testing.B) { benchmarkOutput(b, breakingClient(new(atomic.Int64))) })
	b.Run("door", func(b *testing.B) { benchmarkOutput(b, onlyThrough(newTestDoor(b))) })
}

func benchmarkOutput(b *testing.B, client *Client) {
	b.SetBytes(100_000_008)
	for b.Loop() {
		_, err := client.Run(b.Context(), rand.Text(), step.Command{Argv: []string{"seq", "12345679"}, Dir: "/"}, func(step.Chunk) error { return nil })
		if err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkPull copies 10,000 new files of 10 kB back to the runner.
func BenchmarkPull(b *testing.B) {
	client := onlyThrough(newTestDoor(b))
	const fill = `for d in $(seq 100); do mkdir -p $0/$d; seq ${d}1000000 ${d}1200000 | head -c 1000000 | split -b 10000 - $0/$d/; done`
	for b.Loop() {
		b.StopTimer()
		folder, tree := rand.Text(), mirror.NewTree(b.TempDir())
		code, err := client.Run(b.Context(), folder, step.Command{Argv: []string{"sh", "-ec", fill, folder}, Dir: string(home)}, func(step.Chunk) error { return nil })
		b.StartTimer()
		if err := errors.Join(err, client.Pull(b.Context(), tree, mirror.Scope{Paths: []string{folder}})); err != nil || len(tree.Agreed) != 10_101 {
			b.Fatalf("code %d, %d files, error %v", code, len(tree.Agreed), err)
		}
	}
}
