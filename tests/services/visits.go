// Goroutines that look alike make 2,000 calls of handle. Their stacks grow, and they wait, yield
// and move between threads. One call in 100 sleeps.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

var lock sync.Mutex

//go:noinline
func descend(depth int) int {
	var room [50]int
	room[depth%50] = depth
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[7]
}

//go:noinline
func handle(path string, n int) {
	descend(100)
	if n%100 == 0 {
		time.Sleep(time.Millisecond)
	}
	lock.Lock()
	runtime.Gosched()
	lock.Unlock()
	_ = make([]byte, 10000+n)
}

func main() {
	var done sync.WaitGroup
	for user := 0; user < 400; user++ {
		done.Add(1)
		go func(user int) {
			for page := 0; page < 5; page++ {
				handle(fmt.Sprintf("/users/%d/page%d", user, page), 5*user+page)
			}
			done.Done()
		}(user)
	}
	done.Wait()
}
