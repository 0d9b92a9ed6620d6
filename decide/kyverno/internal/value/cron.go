package value

import (
	"fmt"
	"time"
)

// Cron writes a time as minute, hour, day, month and weekday.
func Cron(at time.Time) string {
	return fmt.Sprintf("%d %d %d %d %d", at.Minute(), at.Hour(), at.Day(), at.Month(), at.Weekday())
}
