package pods

import (
	"encoding/json"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dayfly-ci/dayfly/ephemeral"
	"github.com/dayfly-ci/dayfly/notice"
)

func refusal(err error, text string) error {
	described := errors.New(notice.Plain(text, maxDetail))
	if reason := refusalReason(err); reason != "" {
		return &ephemeral.RefusalError{Reason: reason, Err: described}
	}
	return described
}

// refusalReason is empty for a failure that may pass, or may have had its effect.
func refusalReason(err error) notice.Reason {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case says("exceeded quota"), says("status unknown for quota"):
		return notice.QuotaExceeded
	case says("cannot create resource"):
		return notice.KubernetesFailing
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err), says("denied the request"):
		return notice.PodRefused
	}
	return ""
}

func withoutData(text string, secret *corev1.Secret) string {
	for _, data := range secret.Data {
		if encoded, err := json.Marshal(data); err == nil && len(data) > 0 {
			text = strings.NewReplacer(strings.Trim(string(encoded), `"`), "[hidden]", string(data), "[hidden]").Replace(text)
		}
	}
	return text
}
