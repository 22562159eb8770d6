// Package follow keeps up with Kubernetes objects. Every watch of a listener
// goes through it.
package follow

import (
	"context"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Changes lists source into store and then keeps store up to date, until ctx ends.
func Changes(ctx context.Context, source *cache.ListWatch, store cache.ReflectorStore) {
	// client-go's own pause grows to a minute, in which ended runners would keep their places.
	pause := wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 4 * time.Second, Steps: math.MaxInt}
	cache.NewReflectorWithOptions(listThenWatch{source}, nil, store, cache.ReflectorOptions{Backoff: &pause}).RunWithContext(ctx)
}

// listThenWatch declines streamed lists, which would bypass the source's own
// list function and hold every whole object in memory at once.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

// Target names an object. API is the RESTClient of its group's typed client.
type Target struct {
	API                       rest.Interface
	Resource, Namespace, Name string
}

// Object calls seen with the object as it is now and after each change: with
// the zero T while it does not exist, and with an error while it cannot be
// read. It needs rights to that name alone, and returns when ctx ends.
func Object[T runtime.Object](ctx context.Context, target Target, seen func(T, error)) {
	source := cache.NewListWatchFromClient(target.API, target.Resource, target.Namespace,
		fields.OneTermEqualSelector("metadata.name", target.Name))
	list := source.ListWithContextFunc
	source.ListWithContextFunc = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		// No resource version: a lagging cache could deny an object that was just made.
		found, err := list(ctx, metav1.ListOptions{})
		if err != nil && ctx.Err() == nil {
			var none T
			seen(none, err)
		}
		return found, err
	}
	Changes(ctx, source, relay[T](seen))
}

// relay is a reflector's store that keeps nothing.
type relay[T runtime.Object] func(T, error)

func (r relay[T]) Add(object any) error { return r.Update(object) }
func (r relay[T]) Delete(any) error     { return r.Update(nil) }
func (r relay[T]) Resync() error        { return nil }

func (r relay[T]) Update(object any) error {
	typed, _ := object.(T)
	r(typed, nil)
	return nil
}

func (r relay[T]) Replace(objects []any, _ string) error {
	if len(objects) == 0 {
		return r.Update(nil)
	}
	return r.Update(objects[0])
}
