package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// route is one way to an agent.
type route struct {
	url       string
	packing   packing
	transport *http.Transport
}

func newRoute(url string, packing packing, timing Timing, transport *http.Transport) *route {
	transport.DisableCompression = true
	transport.Protocols, transport.HTTP2 = timing.http2()
	return &route{url, packing, transport}
}

// lostError is a failure of the stream, as opposed to one of either end.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

// watchedBody remembers that the stream broke, whatever a decoder makes of that.
type watchedBody struct {
	io.Reader
	broken error
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.broken = err
	}
	return n, err
}

func (r *route) attempt(ctx context.Context, path string, send func(io.Writer) error, receive func(io.Reader) error) error {
	body, sink := io.Pipe()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		sink.CloseWithError(r.packing.pack(sink, send))
	}()
	defer func() {
		_ = body.Close()
		<-sent
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url+path, body)
	if err != nil {
		return err
	}
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		return lostError{err}
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 4<<10))
		return fmt.Errorf("in the job's container: %s", strings.TrimSpace(string(reason)))
	}
	watched := &watchedBody{Reader: response.Body}
	err = receive(r.packing.unpack(watched))
	if watched.broken != nil {
		return lostError{watched.broken}
	}
	return err
}
