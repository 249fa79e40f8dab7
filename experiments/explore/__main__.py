from experiments.explore import main

if __name__ == "__main__":
    main()
