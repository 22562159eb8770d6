package agent

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"time"
)

const (
	doorName = "agent"
	// knockTimeout is what a network policy that drops packets costs a job, once.
	knockTimeout     = 250 * time.Millisecond
	handshakeTimeout = 2 * time.Second
)

// Door is an agent's port on the pod network, which spares the API server a job's output and files.
// Both ends prove themselves with its key, and that travels only through an exec stream.
type Door struct {
	Address     string
	Certificate []byte
	Key         ed25519.PrivateKey
}

func newDoor(address string) (Door, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Door{}, err
	}
	// It is valid whatever the two nodes' clocks say.
	template := &x509.Certificate{DNSNames: []string{doorName}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	return Door{address, certificate, key}, err
}

// plausibleFor guards against a service of the job that has answered in the agent's place.
func (d Door) plausibleFor(runner netip.Addr) bool {
	address, err := netip.ParseAddrPort(d.Address)
	host := address.Addr().Unmap()
	return err == nil && len(d.Key) == ed25519.PrivateKeySize && (host.IsGlobalUnicast() || host == runner)
}

// tls serves for both ends.
func (d Door) tls() (*tls.Config, error) {
	certificate, err := x509.ParseCertificate(d.Certificate)
	if err != nil {
		return nil, err
	}
	only := x509.NewCertPool()
	only.AddCert(certificate)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, ServerName: doorName,
		Certificates: []tls.Certificate{{Certificate: [][]byte{d.Certificate}, PrivateKey: d.Key}},
		RootCAs:      only, ClientCAs: only, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

func (d Door) route(timing Timing) (*route, error) {
	config, err := d.tls()
	if err != nil {
		return nil, err
	}
	return newRoute("https://"+d.Address, plain, timing, &http.Transport{
		DialContext: (&net.Dialer{Timeout: knockTimeout}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: handshakeTimeout,
	}), nil
}

// openDoor listens for runner, on the address by which this pod would reach it.
func openDoor(runner netip.Addr) (Door, net.Listener, error) {
	// This sends nothing.
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(runner, 1)))
	if err != nil {
		return Door{}, nil, err
	}
	_ = probe.Close()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: hostOf(probe.LocalAddr()).AsSlice()})
	if err != nil {
		return Door{}, nil, err
	}
	door, err := newDoor(listener.Addr().String())
	var config *tls.Config
	if err == nil {
		config, err = door.tls()
	}
	if err != nil {
		_ = listener.Close()
		return Door{}, nil, err
	}
	return door, tls.NewListener(onlyFrom{listener, runner}, config), nil
}

func hostOf(address net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(address.String())
	return parsed.Addr().Unmap()
}

// onlyFrom keeps other jobs from spending this one's memory on handshakes.
type onlyFrom struct {
	net.Listener
	peer netip.Addr
}

func (l onlyFrom) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || hostOf(conn.RemoteAddr()) == l.peer {
			return conn, err
		}
		_ = conn.Close()
	}
}
