package github

import (
	"net"
	"net/http"
	"sync"
	"time"
)

// NewTransport returns a transport suited to long polls and bursts. Callers
// may set its proxy and TLS roots.
func NewTransport() *http.Transport {
	// A long poll is silent, so only probes reveal a dead connection early.
	const quiet, answer = 15 * time.Second, 5 * time.Second
	dialer := &net.Dialer{
		Timeout:         10 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: quiet, Interval: answer, Count: 3},
	}
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: quiet, PingTimeout: 3 * answer},
		MaxIdleConnsPerHost: 128,
		IdleConnTimeout:     90 * time.Second,
	}
}

// keptOpen hides CloseIdleConnections from retryablehttp, which calls it after
// every failure: a poll that is cut short would cost the next job a handshake.
type keptOpen struct{ http.RoundTripper }

// repeatRequest follows a redirect with the very same request, or not at all.
// A write never becomes a GET, as on the way to a login page: that page's
// status says nothing about the write. Nor does a token leave TLS.
func repeatRequest(next *http.Request, earlier []*http.Request) (err error) {
	first := earlier[0]
	// GitHub wants a request repeated after a 301 too, where net/http makes it a GET.
	same := next.Method == first.Method || next.Response.StatusCode == http.StatusMovedPermanently
	if !same || first.URL.Scheme == "https" && next.URL.Scheme != "https" || len(earlier) >= 10 {
		return http.ErrUseLastResponse
	}
	next.Method = first.Method
	next.Header.Set("Content-Type", first.Header.Get("Content-Type"))
	if next.Body == nil && first.ContentLength > 0 {
		next.ContentLength, next.GetBody = first.ContentLength, first.GetBody
		next.Body, err = first.GetBody()
	}
	return err
}

// link holds the transport in use.
type link struct {
	mu        sync.Mutex
	transport http.RoundTripper
}

func (l *link) current() http.RoundTripper {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.transport
}

// abandon starts a new connection pool after a timeout, since HTTP/2 would
// send the next request down the connection that hung.
func (l *link) abandon(hung http.RoundTripper) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if own, ok := hung.(interface{ Abandon() }); ok {
		own.Abandon()
	}
	if pool, ok := hung.(*http.Transport); ok && l.transport == hung {
		l.transport = pool.Clone()
		pool.CloseIdleConnections()
	}
}
