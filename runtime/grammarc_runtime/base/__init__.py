"""What every other layer needs: errors, limits, checks of arguments, files, text and progress bars."""
