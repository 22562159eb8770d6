package status

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/dayfly-ci/dayfly/pace"
)

// RefreshEvery is how often Follow and the page read again.
const RefreshEvery = 2 * time.Second

// podWatches spares the API server a list of every pod at each refresh.
type podWatches struct {
	stop <-chan struct{}
	kube kubernetes.Interface

	mu        sync.Mutex
	informers map[[2]string]cache.SharedIndexInformer
}

func (w *podWatches) list(namespace, selector string) (found []*corev1.Pod, synced bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := [2]string{namespace, selector}
	informer := w.informers[key]
	if informer == nil {
		informer = coreinformers.NewFilteredPodInformer(w.kube, namespace, 0, nil, func(o *metav1.ListOptions) { o.LabelSelector = selector })
		if w.informers == nil {
			w.informers = map[[2]string]cache.SharedIndexInformer{}
		}
		w.informers[key] = informer
		go informer.Run(w.stop)
	}
	if !informer.HasSynced() {
		return nil, false
	}
	for _, object := range informer.GetStore().List() {
		if pod, ok := object.(*corev1.Pod); ok {
			found = append(found, pod)
		}
	}
	return found, true
}

// Follow calls show with each new reading, or the failure to get one, until ctx ends or show fails.
func (r *Reader) Follow(ctx context.Context, show func(Overview, error) error) error {
	r.KeepWatching(ctx)
	for {
		overview, err := r.Read(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := show(overview, err); err != nil {
			return err
		}
		if !pace.Sleep(ctx, RefreshEvery) {
			return nil
		}
	}
}

// Fingerprint differs between two readings if more than time has passed.
func (o Overview) Fingerprint() string {
	o.At, o.ScaleSets = time.Time{}, slices.Clone(o.ScaleSets)
	for i := range o.ScaleSets {
		s := &o.ScaleSets[i]
		s.Reported, s.LastPoll, s.Why.Sentence = time.Time{}, time.Time{}, ""
	}
	text, _ := json.Marshal(o) // it holds nothing that JSON cannot
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
