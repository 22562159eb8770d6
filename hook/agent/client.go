package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dayfly-ci/dayfly/hook/mirror"
	"github.com/dayfly-ci/dayfly/hook/step"
	"github.com/dayfly-ci/dayfly/pace"
)

// Link says how to reach an agent.
type Link struct {
	// Dial makes an exec stream.
	Dial func(context.Context) (net.Conn, error)
	// Door, if there is one, is used instead until it first fails. DoorFailed is told of that.
	Door       *Door
	DoorFailed func()
	Timing     Timing
	// Lost is asked after each failed attempt, with how long they have been
	// failing. Unless it returns an error, the call is repeated.
	Lost func(ctx context.Context, cause error, since time.Duration) error
}

// Client calls an agent over one stream at a time.
type Client struct {
	link   Link
	exec   *route
	direct atomic.Pointer[route]
}

// NewClient connects on first use.
func NewClient(link Link) *Client {
	c := &Client{link: link, exec: newRoute("http://agent", compressed, link.Timing, &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return link.Dial(ctx) },
	})}
	c.use(link.Door)
	return c
}

func (c *Client) use(door *Door) {
	if c.link.Door = door; door != nil {
		direct, _ := door.route(c.link.Timing) // The exec stream does without.
		c.direct.Store(direct)
	}
}

// Close ends the streams. It does nothing to the agent or its steps.
func (c *Client) Close() {
	c.exec.transport.CloseIdleConnections()
	if direct := c.direct.Load(); direct != nil {
		direct.transport.CloseIdleConnections()
	}
}

func (c *Client) attempt(ctx context.Context, path string, send func(io.Writer) error, receive func(io.Reader) error) error {
	if direct := c.direct.Load(); direct != nil {
		err := direct.attempt(ctx, path, send, receive)
		if !errors.As(err, new(lostError)) || ctx.Err() != nil {
			return err
		}
		// It gets no second chance: a network with a wrong MTU passes every handshake, and then stalls.
		c.direct.Store(nil)
		c.link.DoorFailed()
	}
	return c.exec.attempt(ctx, path, send, receive)
}

func (c *Client) call(ctx context.Context, path string, send func(io.Writer) error, receive func(io.Reader) error) error {
	var outage time.Time
	for {
		began := time.Now()
		err := c.attempt(ctx, path, send, receive)
		var lost lostError
		if !errors.As(err, &lost) {
			return err
		}
		// An attempt that outlasted a ping's deadline had a live stream for a while.
		if outage.IsZero() || time.Since(began) > 2*(c.link.Timing.PingAfter+c.link.Timing.PingTimeout) {
			outage = time.Now()
		}
		if err := c.link.Lost(ctx, lost.error, time.Since(outage)); err != nil {
			return err
		}
		if err := Pause(ctx, time.Since(outage)); err != nil {
			return err
		}
	}
}

// Pause waits between two looks at something: briefly at first, longer the longer it has taken.
func Pause(ctx context.Context, waited time.Duration) error {
	pace.Sleep(ctx, min(max(waited/30, 40*time.Millisecond), 2*time.Second))
	return context.Cause(ctx)
}

func (c *Client) tell(ctx context.Context, path string, send func(io.Writer) error) error {
	return c.call(ctx, path, send, decode(new(nothing)))
}

// Describe makes one attempt, so it also tells whether the agent is up yet.
func (c *Client) Describe(ctx context.Context) (description Description, err error) {
	err = c.attempt(ctx, pathDescribe, encode(nothing(false)), decode(&description))
	return description, err
}

// OpenDoor has the agent listen for runner, and takes that way from now on. A pod that cannot listen has no door.
func (c *Client) OpenDoor(ctx context.Context, runner netip.Addr) *Door {
	door := new(Door)
	if c.attempt(ctx, pathDoor, encode(runner), decode(door)) != nil || !door.plausibleFor(runner) {
		return nil
	}
	c.use(door)
	return door
}

// AddHosts appends lines to the pod's hosts file, which takes root.
func (c *Client) AddHosts(ctx context.Context, lines string) error {
	return c.tell(ctx, pathHosts, encode(lines))
}

// Run starts the step called id, hands each piece of its output to emit once, and
// returns its exit code. Without an error, that code comes from the agent's record.
// Emit must not keep a chunk.
func (c *Client) Run(ctx context.Context, id string, command step.Command, emit func(step.Chunk) error) (int, error) {
	if err := c.tell(ctx, pathStart, encode(stepCall{ID: id, Command: command})); err != nil {
		return 0, err
	}
	var reader outputReader
	for offset := int64(0); ; {
		var output step.Output
		err := c.call(ctx, pathRead, encode(stepCall{ID: id, Offset: offset}), func(r io.Reader) (err error) {
			output, err = reader.read(r)
			return err
		})
		if err != nil {
			return 0, err
		}
		for _, chunk := range output.Chunks {
			if err := emit(chunk); err != nil {
				return 0, err
			}
		}
		// The last read is for nothing but to free the spool.
		if output.Ended && len(output.Chunks) == 0 {
			return output.Code, nil
		}
		offset = output.Next
	}
}

// Stop ends a step's processes. It takes new streams, both ways at once, as there is
// no time to find out that one is dead.
func (c *Client) Stop(ctx context.Context, id string) error {
	stopping, stopped := context.WithCancel(ctx)
	defer stopped()
	var direct sync.WaitGroup
	var told bool
	link, call := c.link, encode(stepCall{ID: id})
	if c.direct.Load() != nil {
		if door, err := link.Door.route(link.Timing); err == nil {
			direct.Go(func() {
				defer door.transport.CloseIdleConnections()
				if told = door.attempt(stopping, pathStop, call, decode(new(nothing))) == nil; told {
					stopped()
				}
			})
		}
	}
	link.Door = nil
	fresh := NewClient(link)
	defer fresh.Close()
	err := fresh.tell(stopping, pathStop, call)
	stopped()
	if direct.Wait(); told {
		return nil
	}
	return err
}

// Push sends the agent what has changed in tree.
func (c *Client) Push(ctx context.Context, tree *mirror.Tree, scope mirror.Scope) error {
	changes := tree.Scan(scope)
	if len(changes) == 0 {
		return nil
	}
	err := c.tell(ctx, pathPush, func(w io.Writer) error { return tree.Send(w, changes) })
	if err == nil {
		tree.Commit(changes)
	}
	return err
}

// Pull brings what has changed on the agent's side into tree. Pulls must not overlap.
func (c *Client) Pull(ctx context.Context, tree *mirror.Tree, scope mirror.Scope) error {
	err := c.call(ctx, pathPull, encode(scope), func(r io.Reader) error { return tree.ReceiveWithin(r, scope) })
	if err != nil {
		return err
	}
	return c.tell(ctx, pathCommit, encode(nothing(false)))
}

// Hold shows the agent that its runner is alive, until Link.Lost gives up.
func (c *Client) Hold(ctx context.Context) error {
	return c.tell(ctx, pathHold, encode(nothing(false)))
}

// Quit asks the agent to end its container. The answer rarely gets out, and
// the agent of a deleted pod ends by itself soon enough.
func (c *Client) Quit(ctx context.Context) {
	_ = c.attempt(ctx, pathQuit, encode(nothing(false)), decode(new(nothing)))
}
