package listener

import (
	"os"

	"github.com/dayfly-ci/dayfly/status"
)

// Live is the state that metrics and dayfly status show. A nil listener is one that has not opened yet.
func (l *Listener) Live() status.Live {
	if l == nil {
		return status.Live{}
	}
	live := status.Live{Ready: l.Ready()}
	if term := l.Term(); term != nil {
		if snapshot, running := term.Loop.Snapshot(); running {
			health := term.Session.Health()
			live.Term = &status.Term{Began: term.began, Snapshot: snapshot, SessionID: health.SessionID, LastPoll: health.LastPoll}
		}
	}
	return live
}

func (l *Listener) newPublisher() *status.Publisher {
	values := l.Values
	host, _ := os.Hostname() // it only labels the report
	return &status.Publisher{
		ConfigMaps: l.Kube.CoreV1().ConfigMaps(values.Namespace()),
		Release:    values.Release.Name,
		Subject: status.Subject{
			ScaleSet: values.RunnerScaleSetName, ConfigURL: values.Scope.URL, Group: values.RunnerGroup, Labels: values.ScaleSetLabels,
			Listener: host, Home: values.Release.Namespace, Version: l.UserAgent,
		},
		Meta:  l.installation.Meta,
		Live:  l.Live,
		Board: l.Board,
		Log:   l.Log,
	}
}
