"""Whether a fit's assumptions hold, and which rows and terms drive it."""
