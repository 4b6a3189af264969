"""Switch idle nodes off, and weigh beforehand what that saves and costs."""
